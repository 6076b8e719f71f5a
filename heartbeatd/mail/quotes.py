"""Separates quoted history from what the sender wrote or forwarded. In doubt, text is kept."""

import re
from dataclasses import dataclass
from itertools import groupby

_CONTEXT_LINES = 3
_HEADER_LINES = 10
_MAX_CUE = 300  # a longer line is never an attribution or a divider

# These are compiled on first use, to keep the import cheap.
_REPLY_SUBJECT = (
    r"(?i)(\[[^\]]*+\]\s*+)*+(re|aw|sv|antw|odp|res|rif|r|ynt|отв|回复|回覆|答复)\s*(\[\d+\])?[:\uff1a]"
)
_FORWARD_SUBJECT = (
    r"(?i)(\[[^\]]*+\]\s*+)*\[?(fwd?|wg|tr|rv|enc|vs|vb|pd|i|doorst|转发|轉寄|転送)\s*[:\uff1a]|.*\(fwd\)$"
)
_FORWARD_DIVIDER = (
    r"(?i)[-_=*> ]*+((begin |start of )?forwarded (message|mail|text|by|from)\b|(anfang der )?weitergeleitete"
    r"|(début du )?message (transféré|réexpédié)|(inicio del )?mensaje reenviado|messaggio inoltrato"
    r"|mensagem encaminhada|doorgestuurd bericht|пересылаемое сообщение|转发的?邮件|転送メッセージ)"
)
_ORIGINAL_DIVIDER = (
    r"(?i)-{2,} ?(original message|reply message|ursprüngliche nachricht|message d'origine|mensaje original"
    r"|messaggio originale|mensagem original|oorspronkelijk bericht|исходное сообщение|原始邮件) ?-{2,}$"
)
_HEADER_FIELDS = {
    "from": "from|von|de|da|van|från|fra|от|发件人",
    "date": "sent|date|gesendet|datum|envoyé|enviado(?: el)?|inviato|verzonden|skickat|отправлено|发送时间",
    "subject": "subject|betreff|objet|asunto|oggetto|assunto|onderwerp|ämne|emne|тема|主题",
    "to": "b?cc|to|an|à|para|a|aan|till|til|кому|收件人",
}
_HEADER_LINE = "(?i)\\*?(?:{}) ?[:\uff1a]".format(
    "|".join(f"(?P<{k}>{v})" for k, v in _HEADER_FIELDS.items())
)
_WROTE = r"wrote|writes|schrieb|écrit|escribió|scritto|escreveu|schreef|skrev|napisał|писал|пишет|写道"
_ATTRIBUTION_START = r"(> )?(On|Am|Le|El|Il|Em|Op|Den) "
_DATE = r"\d:\d\d|\d{4}"
_PASTED = r"(?im):\Z|^(x-[\w-]+|received|return-path|message-id|mime-version):"
_SIGNATURE = r"(?i)(--$|[-_=*]{5,}|sent from |get outlook for )"
_POINTS_BELOW = (
    r"(?i)\b(in-?line|in (red|blue|green|bold|caps)"
    r"|(see|read|answers?|answered|comments?|responses?|replies|notes)\s(\w+\s){0,3}below)\b"
    r"|\A(hi|hello|dear)\b.{0,30}[,:]\s*\Z"  # a greeting alone: the rest must be further down
)


@dataclass
class _Turn:
    """A quote, with the line that introduces it and the sender's own lines after it."""

    attribution: list[str]
    quote: list[str]
    answer: list[str]

    def is_answered(self) -> bool:
        first = next((line.strip() for line in self.answer if line.strip()), "")
        return bool(first) and not re.match(_SIGNATURE, first)


def is_reply_subject(subject: str) -> bool:
    return bool(re.match(_REPLY_SUBJECT, subject[:_MAX_CUE]))


def cut_quoted(text: str, *, subject: str | None = None, in_reply: bool = False) -> str:
    """Remove the quoted history from plain text.

    Pass the `subject` if it is known, since only it distinguishes some forwards from replies. `in_reply` says
    that the message names another that it answers.
    """
    is_reply = subject is None or is_reply_subject(subject)
    if not is_reply and re.match(_FORWARD_SUBJECT, (subject or "")[:_MAX_CUE]):
        return text
    whole = text.splitlines()
    lines, forwarded = _split_tail(whole, is_reply)
    turns = _turns(lines, is_reply or in_reply)
    if len(turns) == 1 and len(lines) + len(forwarded) == len(whole):
        return text
    own = "\n".join(line for turn in turns for line in turn.answer)
    if not (forwarded or any(turn.is_answered() for turn in turns)) or re.search(_POINTS_BELOW, own):
        return text

    interleaved = sum(turn.is_answered() for turn in turns[1:]) > 1
    known_reply = in_reply or (is_reply and subject is not None)
    kept: list[str] = []
    in_history = known_reply
    for turn in turns:
        in_history |= bool(turn.attribution)
        if not in_history:
            kept += turn.quote
        elif turn.is_answered() and (interleaved or not turn.attribution):
            kept += [line for line in turn.quote if line.strip("> ")][-_CONTEXT_LINES:]
        kept += turn.answer
    return re.sub(r"\n{3,}", "\n\n", "\n".join(kept + forwarded)).strip()


def without_context(text: str, subject: str) -> str:
    """Remove the quoted lines that `cut_quoted` keeps as context for an answer. A forward stays whole."""
    if ">" not in text or re.match(_FORWARD_SUBJECT, subject[:_MAX_CUE]):
        return text
    lines, forwarded = _split_tail(text.splitlines(), is_reply=False)
    return "\n".join([*(line for line in lines if not _is_quoted(line)), *forwarded])


def _split_tail(lines: list[str], is_reply: bool) -> tuple[list[str], list[str]]:
    """Split at a forward or an unmarked copy of an earlier mail. Return the lines above and any forward."""
    quoting = False
    for index, line in enumerate(lines):
        cue = line.strip()
        if not cue or len(cue) > _MAX_CUE:
            continue
        if not quoting and re.match(_FORWARD_DIVIDER, cue):
            return lines[:index], lines[index:]
        quoting = cue.startswith(">")
        if not _opens_copy(lines, index):
            continue
        if not is_reply:
            return lines[:index], lines[index:]
        if not _heads_marked_quote(lines[index : index + _HEADER_LINES + 2]):
            while index and not lines[index - 1].strip("-_ "):
                index -= 1
            return lines[:index], []
    return lines, []


def _opens_copy(lines: list[str], index: int) -> bool:
    """Whether an earlier mail's divider or headers begin here."""
    if re.match(_ORIGINAL_DIVIDER, lines[index].strip()):
        return True
    if not re.match(_HEADER_LINE, lines[index].lstrip()):
        return False
    fields = (re.match(_HEADER_LINE, line.lstrip()) for line in lines[index : index + _HEADER_LINES])
    if not {field.lastgroup for field in fields if field} >= {"from", "date", "subject"}:
        return False
    before = "\n".join(line[-_MAX_CUE:] for line in lines[max(0, index - 2) : index]).rstrip()
    return not re.search(_PASTED, before) and not re.match(_HEADER_LINE, before.rpartition("\n")[2])


def _heads_marked_quote(lines: list[str]) -> bool:
    """Whether the text under these headers is marked with `>`, so that unmarked lines may be answers."""
    return "\n".join(lines).partition("\n\n")[2].lstrip().startswith(">")


def _turns(lines: list[str], is_reply: bool) -> list[_Turn]:
    turns = [_Turn([], [], [])]
    for quoted, group in groupby(lines, _is_quoted):
        last, run = turns[-1], list(group)
        if not quoted:
            last.answer = run
        elif last.quote and not "".join(last.answer).strip():
            last.quote += last.answer + run
            last.answer = []
        else:
            # Some clients put the attribution inside the quote.
            attribution = _take_attribution(last.answer, is_reply) or _take_attribution(run[:1], is_reply)
            turns.append(_Turn(attribution, run, []))
    return turns


def _is_quoted(line: str) -> bool:
    return line.lstrip(" ").startswith(">") and not line.startswith(">From ")  # that is an mbox's escape


def _take_attribution(lines: list[str], is_reply: bool) -> list[str]:
    """Remove and return the last lines, if they say who wrote the quote that follows."""
    end = len(lines)
    while end and not lines[end - 1].strip():
        end -= 1
    start = next((i for i in range(max(0, end - _HEADER_LINES), end) if _opens_copy(lines, i)), end)
    if start == end or not all(lines[start:end]):
        start = _attribution_start(lines, end - 1)
        if not _is_attribution(" ".join(lines[start:end]).strip(), is_reply):
            return []
    attribution = lines[start:end]
    del lines[start:]
    return attribution


def _attribution_start(lines: list[str], last: int) -> int:
    """Find where an attribution starts. A long one wraps over up to three lines."""
    for index in range(last, max(last - 3, -1), -1):
        line = lines[index][-_MAX_CUE:]
        if not line.strip() or line.endswith((".", "?", "!")):
            break
        if (re.match(_ATTRIBUTION_START, line) or line.endswith("<")) and re.search(_DATE, line):
            return index
    return max(last, 0)


def _is_attribution(cue: str, is_reply: bool) -> bool:
    if len(cue) > _MAX_CUE or not cue.endswith((":", "\uff1a")):
        return False
    dated = re.search(_DATE, cue)
    if not re.search(_WROTE, cue):
        return bool(dated and re.search(r"@[^\s>]++>( said)?:$", cue))
    return bool("@" in cue or re.match(_ATTRIBUTION_START, cue) or (is_reply and (dated or len(cue) < 40)))
