"""Separates quoted history from what the sender wrote, pasted or forwarded. In doubt, text is kept."""

import re
from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

from heartbeatd.mail import cues
from heartbeatd.mail.cues import COLONS, Envelope

_CONTEXT_LINES = 3
_UNATTRIBUTED_LINES = 20  # a longer quote would push the answer past what triage reads
_MAYBE_PASTED_LINES = 10
_WRAP_WIDTHS = range(66, 101)

# These are compiled on first use, to keep the import cheap.
_RAW_HEADER = r"(?i)(x-[\w-]+|received|return-path|message-id|mime-version):"
_SIGNATURE = r"(?i)(--$|[-_=*]{5,}|sent from |get outlook for )"
_GREETING = r"\A.{1,40}[,:\uff0c\uff1a]\Z"  # if that is all, the rest must be further down
_POINTS_BELOW = (
    r"(?i)\b(in-?line|in (red|blue|green|bold|caps)"
    r"|(see|read|answers?|answered|comments?|responses?|replies|notes)\s(\w+\s){0,3}below)\b"
)
_MENTIONS_BELOW = (
    r"(?i)\b(below|unten|untenstehend|im text|dessous|plus bas|dans le texte|abajo|entre líneas|sotto"
    r"|di seguito|abaixo|hieronder|onderstaand|neden|nedan|alla olev|alla(?=[.:])|poniżej|níže|nižšie|alább"
    r"|lent\b|mai jos|aşağ|παρακάτω|ниже|нижче|по тексту|bên dưới|di bawah|rot\b|rouge|rojo|rosso|vermelho"
    r"|rood|rødt|rött|punaise|czerwon|červen|piros|k\u0131rm\u0131z|красн)"
    r"|למטה|أدناه|下記|以下|インライン|赤字|如下|下面|下方|下文|红色|紅色|아래"
)
_YES_OR_NO = (
    r"[?\uff1f]\s*+(?i:yes|no|ja|nein|nee|nej|nei|oui|non|sí|sì|sim|não|tak|nie|ano|ne|да|нет|はい|いいえ)"
    r"([,.!、。]|$)"
)
_ANY_MARK = r" *+([|:}#%]|\w{0,12}>)"


class Split(NamedTuple):
    own: str
    quoted: str


class _Quote(NamedTuple):
    """Lines from another text. Those from `start` up to `body` introduce it."""

    kind: Literal["attributed", "bare", "pasted", "copy"]
    """`pasted` includes forwards. A `copy` is history without `>` marks, so it runs to the end."""
    start: int
    body: int
    end: int


def cut_quoted(text: str, *, subject: str | None = None, in_reply: bool = False) -> str:
    """Remove the quoted history from plain text. Only the `subject` tells some forwards from replies."""
    return split_quoted(text, Envelope(subject, in_reply)).own


def split_quoted(text: str, envelope: Envelope, highlights: Collection[str] = ()) -> Split:
    """Split plain text into what the sender means to say, and the earlier mail that it quotes.

    A line that holds one of the `highlights` is kept, since people answer within history in colour.
    """
    if envelope.says_forward or not (envelope.says_reply or envelope.in_reply):
        return Split(text, "")
    lines = text.splitlines()
    quotes = list(_quotes(lines, envelope))
    cut = {i for i in _history(lines, quotes) if not any(words in lines[i] for words in highlights)}
    if not cut or _may_hold_answers(lines, quotes, envelope):
        return Split(text, "")
    own = "\n".join(line for index, line in enumerate(lines) if index not in cut)
    return Split(re.sub(r"\n{3,}", "\n\n", own).strip(), "\n".join(lines[i] for i in sorted(cut)).strip())


def without_context(text: str, subject: str) -> str:
    """Remove the quoted lines that are kept as context for an answer. Pasted text and forwards stay."""
    envelope = Envelope(subject)
    if ">" not in text or envelope.says_forward:
        return text
    lines = text.splitlines()
    for quote in _quotes(lines, envelope):
        if quote.kind in ("attributed", "bare"):
            lines[quote.body : quote.end] = [
                "" if _is_marked(line) else line for line in lines[quote.body : quote.end]
            ]
    return "\n".join(lines)


def _history(lines: list[str], quotes: list[_Quote]) -> Iterator[int]:
    """Yield the lines to cut. A quote that is answered keeps its last lines, as context."""
    answered = [_is_answer(below) for below in _own_parts(lines, quotes)[1:]]
    attributed = False
    ends_in_history = bool(quotes) and quotes[-1].kind in ("attributed", "copy") and not answered[-1]
    for quote, has_answer in zip(quotes, answered, strict=True):
        if ends_in_history and has_answer and quote.kind == "attributed":
            continue  # another message, pasted above the one that is answered
        attributed |= quote.kind in ("attributed", "copy")
        if quote.kind == "pasted" or not (attributed or has_answer):
            continue
        in_context = has_answer and (sum(answered) > 1 or quote.kind == "bare")
        kept = _CONTEXT_LINES * in_context if attributed else _UNATTRIBUTED_LINES
        written = [index for index in range(quote.body, quote.end) if lines[index].strip("> ")]
        # Between answers, a short quote in a paragraph of its own may come from anywhere.
        if quote.kind == "bare" and len(written) <= _MAYBE_PASTED_LINES and not lines[quote.start - 1]:
            continue
        if attributed or len(written) > kept:
            yield from set(range(quote.start, quote.end)).difference(written[-kept:] if kept else ())


def _own_parts(lines: list[str], quotes: list[_Quote]) -> list[str]:
    """Return the sender's text above the first quote, and below each quote."""
    edges = [0, *(edge for quote in quotes for edge in (quote.start, quote.end)), len(lines)]
    return ["\n".join(lines[start:end]).strip() for start, end in zip(edges[::2], edges[1::2], strict=True)]


def _is_answer(text: str) -> bool:
    return bool(text) and not re.match(_SIGNATURE, text.partition("\n")[0].rstrip())


def _may_hold_answers(lines: list[str], quotes: list[_Quote], envelope: Envelope) -> bool:
    """Whether the sender may have written within the history, where no mark sets their words apart."""
    parts, last = _own_parts(lines, quotes), quotes[-1]
    own = "\n".join(parts).strip()
    if re.search(_POINTS_BELOW, own):
        return True
    if last.kind == "copy" and _reads_as_dialogue(lines[last.body :], envelope):
        return True
    if any(map(_is_answer, parts[1:])) or any(quote.kind == "pasted" for quote in quotes):
        return False
    return not _is_answer(parts[0]) or bool(re.match(_GREETING, own) or re.search(_MENTIONS_BELOW, own))


def _reads_as_dialogue(copy: list[str], envelope: Envelope) -> bool:
    """Whether the newest message in a copy has the sender's tag, or questions that alternate with answers."""
    end = next((i for i in range(len(copy)) if cues.heading_at(copy, i, envelope)), len(copy))
    lines = [line.strip() for line in copy[:end] if line.strip() and not _is_marked(line)]
    tags = [r"^[-=]+>\s", "^→", _YES_OR_NO]
    if names := re.findall(r"[^\W\d_]+", envelope.author):
        initials = "".join(name[0] for name in names).upper()
        tag = "|".join([*names, " ".join(names), initials, initials[::-1]])
        tags += [rf"\[({tag})[\]:]", rf"(^|[.?!] +)({tag}) ?[:>]+ *\S"]
    if re.search("(?m)" + "|".join(tags), "\n".join(lines)):
        return True
    questions = ("?", "\uff1f", "\u061f")
    exchanges = (a.endswith(questions) and not b.endswith((*questions, ",")) for a, b in pairwise(lines))
    return sum(exchanges) > 1


def _quotes(lines: list[str], envelope: Envelope) -> Iterator[_Quote]:
    own_from = index = 0
    while index < len(lines):
        recognise = _marked if _is_marked(lines[index]) else _unmarked
        if lines[index] and (quote := recognise(lines, own_from, index, envelope)):
            yield quote
            own_from = index = quote.end
        else:
            index += 1


def _marked(lines: list[str], own_from: int, body: int, envelope: Envelope) -> _Quote:
    """Classify the quote with `>` marks that begins at `body`."""
    end, top = _end_of_marks(lines, body), _above(lines, own_from, body)
    opens_message = not own_from and top <= 1
    if length := cues.attribution_length(lines[own_from:top], envelope, opens_message=opens_message):
        return _Quote("attributed", top - length, body, end)
    if top > own_from and (lines[top - 1].endswith(COLONS) or cues.is_forward_divider(lines[top - 1])):
        return _Quote("pasted", body, body, end)
    # Some clients put the introduction inside the quote.
    inner = "\n".join(line.lstrip("> ") for line in lines[body : min(end, body + 20)]).strip().split("\n")
    if heading := cues.heading_at(inner, 0, envelope):
        return _Quote("attributed" if heading.is_history else "pasted", body, body, end)
    if any(cues.attribution_length(inner[:n], envelope, opens_message=False) == n for n in (1, 2, 3)):
        return _Quote("attributed", body, body, end)
    forwarded = cues.is_forward_divider(inner[0]) or (
        inner[0].endswith(COLONS) and any(cues.heading_at(inner, n, envelope) for n in range(len(inner))[1:3])
    )
    return _Quote("pasted" if forwarded else "bare", body, body, end)


def _unmarked(lines: list[str], own_from: int, index: int, envelope: Envelope) -> _Quote | None:
    """Recognise a forward, or an earlier message under its heading or attribution, at this line."""
    forward = _Quote("pasted", index, index, len(lines))
    if cues.is_forward_divider(lines[index]):
        return forward
    if heading := cues.heading_at(lines, index, envelope):
        start, body = _above(lines, own_from, index, "-_ "), _below(lines, index + heading.length)
        lead = lines[start - 1] if start > own_from else ""
        if not heading.is_history or lead.endswith(COLONS) or re.match(_RAW_HEADER, lead):
            return forward
        if body < len(lines) and _is_marked(lines[body]):
            return _Quote("attributed", start, body, _end_of_marks(lines, body))
        return _Quote("copy", start, body, len(lines))
    if not (lines[index].endswith(COLONS) and envelope.says_reply and envelope.in_reply):
        return None
    above, body = lines[max(own_from, index - 2) : index + 1], _below(lines, index + 1)
    start = index + 1 - cues.attribution_length(above, envelope, opens_message=False)
    cue = " ".join(lines[start : index + 1])
    if not (cues.is_dated(cue) and cues.has_address(cue)) or own_from:
        return None
    if body == len(lines) or _is_marked(lines[body]):
        return None
    # Where the quote is set off in any way, the lines that are not may be answers.
    set_off = any(re.match(_ANY_MARK, line) for line in lines[body:]) or (
        lines[body][0].isspace() and any(line[:1].strip() for line in lines[body:])
    )
    introduced = lines[max(_above(lines, 0, start) - 1, 0)].endswith(COLONS)
    return forward if set_off or introduced else _Quote("copy", start, body, len(lines))


def _end_of_marks(lines: list[str], start: int) -> int:
    """Find where a marked quote ends. It goes on over blank lines, and over the ends of rewrapped lines."""
    end = start
    overflows: list[int] = []
    while True:
        while (following := _below(lines, end)) < len(lines) and _is_marked(lines[following]):
            end = following + 1
        if not (
            end + 1 < len(lines) and _is_marked(lines[end + 1]) and _overflows(*lines[end - 1 : end + 1])
        ):
            break
        overflows.append(end)
        end += 1
    # One such line alone, or some among answers, may well be an answer.
    answered = any(map(_is_marked, lines[end : end + 10]))
    return overflows[0] if overflows and (len(overflows) == 1 or answered) else end


def _overflows(quoted: str, line: str) -> bool:
    """Whether a line is the last words of the quoted line above it, which a client wrapped again."""
    if len(line) > 20 or quoted.endswith((".", "?", "!", *COLONS)) or not line[:1].isalnum():
        return False
    is_sentence = line[0].isupper() and line.endswith((".", "!", "?"))
    return not is_sentence and len(f"{quoted} {line.split()[0]}") in _WRAP_WIDTHS


def _above(lines: list[str], limit: int, index: int, blank: str = " ") -> int:
    """Move up over blank lines."""
    while index > limit and not lines[index - 1].strip(blank):
        index -= 1
    return index


def _below(lines: list[str], index: int) -> int:
    """Move down over blank lines."""
    while index < len(lines) and not lines[index].strip():
        index += 1
    return index


def _is_marked(line: str) -> bool:
    return line.lstrip(" ").startswith(">") and not line.startswith(">From ")  # an mbox's escape
