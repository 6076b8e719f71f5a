"""What the owner wants watched: a sentence, and the answers to four questions."""

import re
from dataclasses import dataclass

from heartbeatd.base.text import HIDDEN, one_line

QUESTIONS = {
    "metric": "What number moves if this works?",
    "audience": "Who gets the output, and what will they do about it?",
    "rejected": "What has been suggested and rejected, and why? One a line.",
    "data": "What is the data source, and is its credential read-only? Give no secret.",
}
SECRET_NAME = r"(?:[\w-]*(?:token|secret|password|passwd|api[-_]?key|[-_]key|authorization|cookie)|key)"
_KNOWN_KEY = r"""(?-i: sk-ant-[\w-] | A[KS]IA[A-Z\d]{16}
    | (?: sk- | [sr]k_(?:live|test)_ | gh[pousr]_ | github_pat_ | glpat- | xox[a-z]- | xapp- | lin_api_
        | hf_ | AIza | ya29\. | eyJ ) (?=[\w-]*[\dA-Z]) [\w-]{16} )"""
# A value that begins with $ or { names a variable or a placeholder. In a web address, :8080/ is a port.
EMBEDDED_SECRET = re.compile(
    rf"""( (?P<url> (?: (?<!http)(?<!https) ://[^/\s:]*: | ://[^/\s:]*: (?!\d{{1,5}}/) ) (?=\S+@) )
         | [?&]{SECRET_NAME}= | \bpassword=["']? | \bhooks\.slack\.com/services/
         | (?: \bBearer\s+ | ["']{SECRET_NAME}:\s+ ) (?=[^\s"']*[\d_<])
         | (?<![\w-]) (?={_KNOWN_KEY}) )
         (?![$\{{]) (?(url) \S+(?=@) | [^\s&"']+ )""",
    re.IGNORECASE | re.VERBOSE,
)
_MAX_ANSWER = 4000


@dataclass(frozen=True)
class Brief:
    sentence: str
    metric: str = ""
    audience: str = ""
    rejected: tuple[str, ...] = ()
    data: str = ""

    @property
    def purpose(self) -> str:
        parts = [
            self.sentence[:1].upper() + self.sentence[1:],
            self.metric and f"It works if this moves: {self.metric}",
            self.audience and f"Who hears, and what they do: {self.audience}",
        ]
        return " ".join(part if part[-1] in ".?!" else f"{part}." for part in parts if part)


def tidied(answer: str) -> str:
    """Clean an answer and redact any pasted secret, since it goes to a model and into the config."""
    return EMBEDDED_SECRET.sub(rf"\1{HIDDEN}", one_line(answer, _MAX_ANSWER))
