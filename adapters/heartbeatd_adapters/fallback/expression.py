"""Checks an SQL expression over a row's fields for what SQLite would silently misread.

SQLite evaluates it; this module only finds the operands, so that each row's types can be checked.
"""

import re
from collections.abc import Collection, Iterator

_TOKEN = re.compile(
    r"""--[^\n]* | /\*.*?\*/ | [xX]?'(?:[^']|'')*' | "(?:[^"]|"")*" | `(?:[^`]|``)*` | \[[^\]]*\]
      | [\d.]+[eE][-+]\d+ | [\w.]+ | ->> | -> | [<>!=]= | <> | << | >> | \|\| | \S""",
    re.VERBOSE | re.DOTALL,
)
_LISTING = {",", "WHEN", "THEN", "ELSE", "AS"}
_ORDERING = {"<", "<=", ">", ">="}
_RANGE = {"BETWEEN", "and"}  # in lower case, the AND that belongs to a BETWEEN
_EQUALITY = {"=", "==", "!=", "<>"}
_UNTYPED = {"LIKE", "GLOB", "ESCAPE", "ISNULL", "NOTNULL"}
_COMPARING = _ORDERING | _RANGE | _EQUALITY | _UNTYPED | {"IS", "NOT", "IN", "DISTINCT", "FROM"}
_DIVIDE = "* 1.0 /"  # SQLite would make 3 / 4 zero
_ARITHMETIC = {"+", "-", "*", "%", _DIVIDE}
_DATE_FUNCTIONS = {"date", "time", "datetime", "julianday", "unixepoch", "strftime"}
_REACHING = {"->", "->>"}
_TEXT_TYPE = re.compile("char|clob|text|blob", re.IGNORECASE)
_QUANTITY = re.compile(r"\s*[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?\D*")
_KEYWORDS = _LISTING | _COMPARING | {"AND", "OR", "CASE", "END", "NULL", "SELECT", "VALUES"}

_Parts = list["str | _Parts"]
"""A token tree. Brackets and CASE ... END become nested lists that include both delimiters."""


class Expression:
    """A parsed expression. The constructor raises ValueError for mistakes that do not depend on rows."""

    def __init__(self, text: str) -> None:
        parts = _nested(_tokens(text))
        self.sql = _parenthesized(parts)
        self.faults: dict[str, str] = {}
        """Maps each SQL condition under which a row cannot be judged to its message for the owner."""
        self.reaches: dict[str, str] = {}
        """Maps each JSON lookup in the expression to the JSON value that it reads."""
        self._shortfalls = ["0"]  # for each comparison, SQL for how far it is from holding, from 0 to 1
        self._check(parts, is_condition=True)

    @property
    def distance(self) -> str:
        """SQL for roughly how far a row is from matching."""
        return " + ".join(self._shortfalls)

    def expects_null(self, field: str) -> bool:
        """Return whether the expression tests the field for null, or gives it a default."""
        name = rf"[`\[]?{re.escape(field)}[`\]]?( \))?"
        tested = rf"(?<!\w){name} (IS|ISNULL|NOTNULL|NOT NULL)\b|\b(coalesce|ifnull) \( [^()]*(?<!\w){name} "
        return bool(re.search(tested, self.sql, re.IGNORECASE))

    def _check(self, parts: _Parts, *, is_condition: bool = False) -> None:
        for _, piece in _split(parts, _LISTING):
            clauses = _split(piece, {"AND", "OR"})
            for _, clause in clauses:
                operands = _split(clause, _COMPARING)
                if len(operands) > 1:
                    self._check_comparison(operands, _words(clause))
                elif is_condition or len(clauses) > 1 or clause[0] == "NOT":
                    bare = clause[1:] if clause[0] == "NOT" else clause
                    self._check_number(bare, "is text, not true or false; compare it with a value")
                for _, operand in operands:
                    self._check_terms(operand)

    def _check_comparison(self, operands: list[tuple[str, _Parts]], clause: str) -> None:
        left = _parenthesized(operands[0][1])
        if sum(operator in _ORDERING for operator, _ in operands) > 1:
            raise ValueError("comparisons cannot be chained; write it like 1 < a and a < 5")
        gap = "1"
        for operator, operand in operands[1:]:
            if operator in _EQUALITY and operand == ["NULL"]:
                raise ValueError("nothing equals null; write `is null` or `is not null`")
            listed = operator == "IN" and isinstance(operand[0], list)
            for _, other in _split(list(operand[0][1:-1]) if listed else operand, {","}):
                right = _parenthesized(other)
                advice = (
                    f"compares a number as text in {shown(clause)}; "
                    "write numbers without quotes, and a field that holds text as cast(FIELD as real)"
                )
                if operator not in _UNTYPED:
                    self.faults[_mixed(left, right)] = advice
                if operator in _ORDERING | _RANGE:
                    self.faults[_time_against_text(left, right)] = (
                        f"compares a time with other text in {shown(clause)}; have the source write dates "
                        "like 2027-03-01, and read a field that may be blank as nullif(FIELD, '')"
                    )
                    self.faults[_misordered(left, right)] = advice
                    gap = f"abs({left} * 1.0 - {right}) / (abs({left} * 1.0) + abs({right} * 1.0))"
        self._shortfalls.append(f"CASE WHEN {clause} THEN 0 ELSE coalesce({gap}, 1) END")

    def _check_terms(self, operand: _Parts) -> None:
        terms = _split(operand, _ARITHMETIC)
        for _, term in terms:
            if len(terms) > 1:
                self._check_number(term, "is text, not a number; use cast(FIELD as real) or julianday(DATE)")
            for _, piece in _split(term, {"||"}):
                if len(steps := _split(piece, _REACHING)) > 1:
                    self.reaches[_words(piece)] = _parenthesized(steps[0][1])
            for name, inner in zip(["", *term], term, strict=False):
                if isinstance(inner, list):
                    self._check(inner[1:-1])
                    self._check_call(str(name).lower(), f"{name} {_words(inner)}", inner[1:-1])

    def _check_call(self, function: str, call: str, arguments: _Parts) -> None:
        if function in _DATE_FUNCTIONS:
            self._check_date(call, arguments)
        elif function == "json_extract" and len(given := _split(arguments, {","})) > 1:
            self.reaches[call] = _parenthesized(given[0][1])
        elif function == "cast" and len(given := _split(arguments, {"AS"})) == 2:
            self._check_cast(*(parts for _, parts in given))

    def _check_cast(self, parts: _Parts, type: _Parts) -> None:
        value = _parenthesized(parts)
        if not _TEXT_TYPE.search(_words(type)):
            self.faults[f"typeof({value}) = 'text' AND NOT {is_quantity.__name__}({value})"] = (
                f"casts {shown(_words(parts))}, which is not a plain number such as 1500.5 or 93%; "
                "take out currency signs and commas with replace(), and blanks with nullif()"
            )

    def _check_number(self, parts: _Parts, advice: str) -> None:
        value = _parenthesized(parts)
        fault = f"typeof({value}) = 'text' AND CAST({value} AS NUMERIC) != {value}"
        self.faults[fault] = f"cannot be judged: {shown(_words(parts))} {advice}"

    def _check_date(self, call: str, arguments: _Parts) -> None:
        given = "".join(
            f" AND {_parenthesized(argument)} NOTNULL" for _, argument in _split(arguments, {","})
        )
        self.faults[f"{call} ISNULL{given}"] = (
            f"gets no date from {shown(call)}; write dates like 2027-03-01, and shifts like '-30 days'"
        )


def is_quantity(text: object) -> bool:
    """Return whether a cast reads all of the text's digits. It reads 1,500 as 1 and $1500 as 0."""
    return bool(_QUANTITY.fullmatch(str(text)))


def quoted(name: str) -> str:
    """Quote a name with backticks. In double quotes, SQLite reads a misspelt name as a string."""
    return "`" + name.replace("`", "``") + "`"


def strictly_quoted(sql: str) -> str:
    """Replace the double quotes around names with backticks."""

    def requoted(token: re.Match[str]) -> str:
        text = token[0]
        return quoted(text[1:-1].replace('""', '"')) if text.startswith('"') and text != '"' else text

    return _TOKEN.sub(requoted, sql)


def _mixed(left: str, right: str) -> str:
    """Return SQL that detects text compared with a number. SQLite ranks any text above any number."""
    return f"(typeof({left}) = 'text') != (typeof({right}) = 'text') AND {left} NOTNULL AND {right} NOTNULL"


def _misordered(left: str, right: str) -> str:
    """Return SQL that detects numbers ordered as text, where '9%' is more than '10%'."""
    numeric = "typeof({0}) = 'text' AND ltrim({0}, ' +-.$€£') GLOB '[0-9]*'"
    return f"{numeric.format(left)} AND {numeric.format(right)} AND NOT {_time_kind(left)}"


def _time_against_text(left: str, right: str) -> str:
    """Return SQL that detects a time compared with other text, such as 'Mar 3, 2020' or ''."""
    return (
        f"typeof({left}) = 'text' AND typeof({right}) = 'text' AND {_time_kind(left)} != {_time_kind(right)}"
    )


def _time_kind(value: str) -> str:
    """SQL that gives 1 for a date, 2 for a time of day, and 0 for other text."""
    return (
        f"(({value} GLOB '[0-9][0-9][0-9][0-9]-[0-9][0-9]*') + 2 * ({value} GLOB '[0-9][0-9]:[0-9][0-9]*'))"
    )


def _tokens(text: str) -> Iterator[str]:
    for token in _TOKEN.findall(strictly_quoted(text)):
        if token.upper() in ("SELECT", "VALUES"):
            raise ValueError("it is about one row's fields, so it cannot hold a query")
        if token in ("'", '"', "`", "["):
            raise ValueError(f"a {token} is never closed")
        if token.upper() in _KEYWORDS:
            yield token.upper()
        elif not token.startswith(("--", "/*")):
            yield _DIVIDE if token == "/" else token


def _nested(tokens: Iterator[str]) -> _Parts:
    opened: list[_Parts] = [["("]]
    for token in tokens:
        parts = opened[-1]
        if token in ("(", "CASE"):
            opened.append([token])
            parts.append(opened[-1])
        else:
            parts.append("and" if token == "AND" and parts.count("BETWEEN") > parts.count("and") else token)
            if token == ")" or (token, parts[0]) == ("END", "CASE"):
                opened.pop()
        if not opened:
            break
    if len(opened) != 1:
        raise ValueError("its brackets, or its CASE and END, do not pair up")
    return opened[0][1:]


def _split(parts: _Parts, separators: Collection[str]) -> list[tuple[str, _Parts]]:
    """Split at the separators, and pair each run with the separator before it."""
    runs: list[tuple[str, _Parts]] = [("", [])]
    for part in parts:
        if isinstance(part, str) and part in separators:
            runs.append((part, []))
        else:
            runs[-1][1].append(part)
    return [run for run in runs if run[1]]


def _parenthesized(parts: _Parts) -> str:
    return f"( {_words(parts)} )"


def _words(parts: _Parts) -> str:
    return " ".join(part if isinstance(part, str) else _words(part) for part in parts)


def shown(sql: str) -> str:
    tight = re.sub(r"(?<=[a-z]) (?=\()|(?<=\() | (?=[),])", "", sql.replace(_DIVIDE, "/"))
    return "`" + tight.replace("`", '"') + "`"
