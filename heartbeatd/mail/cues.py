"""Recognises the lines with which mail clients introduce an earlier message.

Structure decides where it can. A word that is missing from a list here leaves a quote in the text.
"""

import re
from dataclasses import dataclass
from functools import cached_property

MAX_CUE = 300  # a longer line is never an attribution or a divider
COLONS = (":", "\uff1a")
_MAX_FIELDS = 15

# These are compiled on first use, to keep the import cheap.
_TAGS = r"(?:\[[^\]]*+\]\s*+)*+"
_REPLY_SUBJECT = (
    rf"(?i){_TAGS}(re|aw|sv|antw|odp|odg|res|rif|r|ynt|vá|atb|ats|απ|отв|відп|השב|رد|회신|답장|返信|回复|回覆|答复)"
    r"\s*(\[\d+\])?[:\uff1a]"
)
_FORWARD_SUBJECT = (
    rf"(?i){_TAGS}\[?(fwd?|wg|tr|rv|enc|vs|vb|pd|i|doorst|转发|轉寄|転送)\s*[:\uff1a]|.*\(fwd\)$"
)
_PREFIXES = rf"^(?:{_TAGS}\w{{1,12}} ?(?:\[\d+\])?[:\uff1a]\s*+)*+{_TAGS}"
_FORWARD_DIVIDER = (
    r"(?i)[-_=*> ]*+((begin |start of )?forwarded (message|mail|text|by|from)\b|(anfang der )?weitergeleitete"
    r"|(début du )?message (transféré|réexpédié)|(inicio del )?mensaje reenviado|messaggio inoltrato"
    r"|mensagem encaminhada|doorgestuurd bericht|пересылаемое сообщение|转发的?邮件|転送メッセージ)"
)
_DIVIDER = r"-{2,}+ ?[^\W_].*[^-]-{2,}$"
_ORIGINAL = (
    r"(?i)-+ ?(original message|reply message|ursprüngliche nachricht|message d'origine|mensaje original"
    r"|messaggio originale|mensagem original|oorspronkelijk bericht|opprinnelig melding|oprindelig meddelelse"
    r"|originalmeddelande|alkuperäinen viesti|původní zpráva|oryginalna wiadomość|исходное сообщение"
    r"|原始邮件|元のメッセージ|원본 메일) ?-"
)
_OUTLOOK_DIVIDER = r"-{5}[^- ].*[^- ]-{5}$"  # other clients mark a forward with spaces or more dashes
_FIELD = r"\*?([^\W\d][\w -]{0,24}+)\*?[:\uff1a]\*?(?!//)\s*+(.*)"
_FROM = r"(?i)\*?(from|von|de|da|van|från|fra|od|от|发件人) ?[:\uff1a]"
_WROTE = (
    r"wrote|writes|^Quoting|schrieb|écrit|escribió|scritto|escreveu|schreef|skrev|kirjoitti|napisa|pisze"
    r"|napsal|írta|a scris|yazd|έγραψε|писал|пишет|пише|写道|寫道|작성"
)
_ADDRESS = r"(?<![\w.+=-])[\w.+=-]++@[\w-]++(?:\.[\w-]++)*+"
_BRACKETED = rf"[<(\[] ?(?:mailto:)?{_ADDRESS}"
_DAY = r"(?<!\d)(?:19|20)\d\d(?!\d)|\d[./-]\d\d?[./-]\d\d"
_TIME = r"\d[:.h]\d\d(?!\d)"
_SENTENCE_BEFORE = r"\w[.!?] +(On|Am|Le|El|Il|Em|Op|Den) "


@dataclass(frozen=True)
class Envelope:
    """What a message's headers say about the text that it may quote."""

    subject: str | None = None
    in_reply: bool = False
    """Whether it names a message that it answers. Some forwards do so too."""
    author: str = ""
    """The sender's display name."""
    recipients: str = ""
    """The decoded `To` and `Cc` headers."""

    @cached_property
    def says_reply(self) -> bool:
        return self.subject is None or bool(re.match(_REPLY_SUBJECT, self.subject[:MAX_CUE]))

    @cached_property
    def says_forward(self) -> bool:
        return not self.says_reply and bool(re.match(_FORWARD_SUBJECT, (self.subject or "")[:MAX_CUE]))

    def has_subject(self, value: str) -> bool:
        """Whether this is the message's subject, prefixes aside. A long one may be wrapped."""
        ours, theirs = _topic(self.subject or ""), _topic(value)
        return bool(value) and (ours == theirs or (len(theirs) > 30 and ours.startswith(theirs)))

    def names_recipient(self, cue: str) -> bool:
        return not self._recipients.isdisjoint(_names(cue))

    def is_new_to_recipients(self, fields: list[str]) -> bool:
        """Whether a heading names no recipient. It may give names alone, so theirs must be known."""
        known = any("@" not in name for name in self._recipients)
        return known and not any(self.names_recipient(field) for field in fields)

    @cached_property
    def _recipients(self) -> set[str]:
        return _names(self.recipients)


@dataclass(frozen=True)
class Heading:
    """The divider and header fields above a copy of another message."""

    length: int
    is_history: bool
    """Whether that is the message being answered. If not, it is forwarded or pasted."""


def is_forward_divider(line: str) -> bool:
    return bool(re.match(_FORWARD_DIVIDER, line[:MAX_CUE]))


def heading_at(lines: list[str], start: int, envelope: Envelope) -> Heading | None:
    """Recognise a heading by its shape: fields such as `Label: value`, with a sender and a date."""
    first = lines[start].strip()[:MAX_CUE]
    divided = bool(re.match(_DIVIDER, first))
    if not (
        divided or (re.match(_FIELD, first) and _opens_fields(first, lines[start + 1 : start + 2], envelope))
    ):
        return None
    fields, end = _fields(lines, start + divided)
    values, original = [field[2] for field in fields], bool(re.match(_ORIGINAL, first))
    sender = next((field[2] for field in fields if _is_sender(field[0])), None)
    if sender is None and len(values) > 3 and is_dated(values[1]) and envelope.names_recipient(values[0]):
        sender = values[0]  # within an organisation, Outlook gives no address
    dated = any(re.search(_DAY, value) or re.search(_TIME, value) for value in values)
    least = 3 if divided or (dated and "@" in (sender or "")) else 4
    if not original and (sender is None or len(fields) < least):
        return None
    if divided and not (original or re.match(_OUTLOOK_DIVIDER, first)):
        return Heading(end - start, is_history=False)
    same_thread = envelope.subject is None or len(fields) < 3 or any(map(envelope.has_subject, values))
    answered = envelope.says_reply or envelope.names_recipient(sender or "")
    # Outlook marks a forward only in the subject, which the sender may change.
    passed_on = len(fields) > 3 and envelope.is_new_to_recipients(values)
    return Heading(end - start, same_thread and answered and not passed_on)


def attribution_length(above: list[str], envelope: Envelope, *, opens_message: bool) -> int:
    """Count the last lines that say who wrote the quote below. A long attribution wraps over three."""
    cue = ""
    for length, line in enumerate(reversed(above[-3:]), 1):
        if not line.strip() or (cue and line.endswith((".", "?", "!"))):
            break
        cue = f"{line.strip()} {cue}".strip()
        if re.search(_DAY, line[:MAX_CUE]) and is_dated(cue[:MAX_CUE]):
            # A dated sentence above a complete attribution is the sender's own.
            wraps = length == 1 or is_dated(line[:MAX_CUE]) or not re.search(_WROTE, above[-1])
            if wraps and _is_attribution(cue, envelope, opens_message):
                return length
            break
    return int(bool(above) and _is_attribution(above[-1].strip(), envelope, opens_message))


def is_dated(cue: str) -> bool:
    return bool(re.search(_DAY, cue) and re.search(_TIME, cue))


def has_address(cue: str) -> bool:
    return bool(re.search(_BRACKETED, cue))


def _is_attribution(cue: str, envelope: Envelope, opens_message: bool) -> bool:
    """Tell a client's line from a person's, such as "The bank wrote:", which introduces pasted text."""
    cue = cue.rstrip("\u200e\u200f")
    if len(cue) > MAX_CUE or not cue.endswith(COLONS) or re.search(_SENTENCE_BEFORE, cue):
        return False
    if re.search(_WROTE, cue):
        named = not envelope.recipients or envelope.names_recipient(cue)
        return named or opens_message or "@" in cue or is_dated(cue)
    if has_address(cue):
        return bool(re.search(_DAY, cue) or re.search(_TIME, cue))
    return is_dated(cue) and envelope.names_recipient(cue)


def _opens_fields(line: str, following: list[str], envelope: Envelope) -> bool:
    if re.match(r"(?i)\W*e?-?mail", line):  # the last line of a signature
        return False
    return (
        _is_sender(line)
        or any(is_dated(field[:MAX_CUE]) for field in (line, *following))
        or (bool(_topic(line)) and envelope.has_subject(line))
    )


def _is_sender(field: str) -> bool:
    return bool(re.match(_FROM, field) or re.search(_ADDRESS, field))


def _fields(lines: list[str], start: int) -> tuple[list[re.Match[str]], int]:
    """Return the header fields from `start` on, and where they end. A field may wrap."""
    fields: list[re.Match[str]] = []
    end, after_gap = start, False
    for index, line in enumerate(lines[start : start + _MAX_FIELDS], start):
        if field := re.match(_FIELD, line.strip()[:MAX_CUE]):
            if after_gap and fields and (len(fields) >= 4 or not re.match(_FROM, fields[0][0])):
                break
            fields.append(field)
            end = index + 1
        elif line.startswith((">", "--", "__")) or (line.strip() and (after_gap or not fields)):
            break
        after_gap = not line.strip()
    return fields, end


def _topic(subject: str) -> str:
    return " ".join(re.sub(_PREFIXES, "", subject[:MAX_CUE]).casefold().split())


def _names(text: str) -> set[str]:
    """Return the addresses and the capitalised words."""
    words = re.findall(rf"{_ADDRESS}|\w{{3,}}+", text)
    return {word.casefold() for word in words if "@" in word or not word.islower()}
