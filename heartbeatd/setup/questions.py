"""The questions of `init`. Typed answers and flags get the same validation."""

import os
import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from heartbeatd.base.errors import Failure
from heartbeatd.base.fields import WebUrl
from heartbeatd.base.secrets import Secret
from heartbeatd.base.senders import matches_no_sender
from heartbeatd.base.text import unknown
from heartbeatd.config.kinds import adapter_type
from heartbeatd.config.tables import Rules
from heartbeatd.notify.send import open_target

STARTERS: dict[str, dict[str, dict[str, str]]] = tomllib.loads(
    Path(__file__).with_name("starters.toml").read_text("utf-8")
)


@dataclass(frozen=True)
class Question:
    text: str
    tidy: Callable[[str], str]
    default: tuple[str, ...] = ()
    several: bool = False

    def read(self, answers: list[str]) -> list[str]:
        """Parse an answer, or raise a `ValueError` that says what is wrong."""
        if any(re.search("[\ud800-\udfff]", answer) for answer in answers):
            raise ValueError("that is not UTF-8 text; check the terminal's encoding")
        try:
            tidied = [self.tidy(answer.strip()) for answer in answers if answer.strip()]
        except ValidationError as error:
            raise ValueError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None
        return list(dict.fromkeys(tidied or self.default))

    def read_typed(self, line: str) -> list[str]:
        return self.read(line.split(",") if self.several else [line])


def _choice(group: str, answer: str) -> str:
    if answer.lower() not in STARTERS[group]:
        raise ValueError(unknown("choice", answer, STARTERS[group]))
    return answer.lower()


def _watched(answer: str) -> str:
    """Parse a starter's name, a URL or an absolute path."""
    if "://" in answer:
        return _web_url(answer)
    if answer.lower() in STARTERS["watch"] or not ("/" in answer or os.path.exists(answer)):  # noqa: PTH110
        return _choice("watch", answer)
    path = os.path.abspath(os.path.expanduser(answer))  # noqa: PTH100, PTH111 (these never raise)
    if not os.path.exists(path):  # noqa: PTH110
        raise ValueError(f"there is no {path}; create it first, or begin a web address with https://")
    return path


def _web_url(answer: str) -> str:
    return TypeAdapter[str](WebUrl).validate_python(answer)


def imap_server(answer: str) -> dict[str, str | int]:
    """Split HOST or HOST:PORT into the keys of an `imap` source."""
    parts = re.fullmatch(r"([^:]+):([0-9]+)", answer)
    return {"host": parts[1], "port": int(parts[2])} if parts else {"host": answer}


def _imap_host(answer: str) -> str:
    try:
        adapter_type("imap").settings_type.model_validate(
            imap_server(answer) | {"user": "x", "password": "x"}
        )
    except ValidationError:
        raise ValueError('expected a name, such as "imap.example.org" or "nas.lan:1993"') from None
    return answer


def _vip(answer: str) -> str:
    rules = Rules(vips=(answer,))
    if rules.bare_names():
        raise ValueError(matches_no_sender(answer))
    return rules.vips[0]


def _notify_url(answer: str) -> str:
    try:
        open_target(Secret("literal", answer))
    except Failure:
        raise ValueError('that is not a URL that Apprise can use; write it like "ntfy://TOPIC"') from None
    return answer


def _listed(group: str) -> str:
    return ", ".join(STARTERS[group])


def applies(name: str, answers: Mapping[str, Sequence[str]]) -> bool:
    """Say whether a question is worth asking, given the other answers."""
    if name == "about":
        return (*answers["triage"], *answers["agent"]) != ("builtin", "none")
    if name in DETAILS:
        return DETAILS[name] in answers["watch"]
    if name in OPENCLAW_EXAMPLES:
        return "openclaw" in answers["agent"] and (name != "to" or bool(answers["channel"]))
    return True


DETAILS = {"imap-host": "imap", "imap-user": "imap", "site": "site"}
"""The questions that something to watch cannot do without, each with that thing."""
OPENCLAW_EXAMPLES = {"channel": "telegram", "to": "123456789", "agent-id": "mail"}
QUESTIONS = {
    "watch": Question(
        f"What should it watch? Any of these, with commas between:\n{_listed('watch')},\n"
        "a folder's path, or the URL of a page whose changes you want",
        _watched,
        ("inbox", "disk"),
        several=True,
    ),
    "imap-host": Question("Which IMAP server? Such as imap.example.org", _imap_host),
    "imap-user": Question("With which user name? It is usually your address", str),
    "site": Question("Which sites must stay up? Such as https://example.org", _web_url, several=True),
    "vip": Question(
        "Who must always reach you? Such as boss@acme.example, github:octocat", _vip, several=True
    ),
    "triage": Question(
        f"What should screen the rest? One of {_listed('triage')}", partial(_choice, "triage"), ("builtin",)
    ),
    "agent": Question(
        f"Which agent should it wake? One of {_listed('agent')}", partial(_choice, "agent"), ("none",)
    ),
    "channel": Question("On which channel should OpenClaw tell you? Such as telegram or slack", str.lower),
    "to": Question("To whom on that channel? Such as your Telegram chat's id", str),
    "agent-id": Question(
        "Which of OpenClaw's agents should read the items? Name one that cannot run commands", str
    ),
    "about": Question("What should a model know about you, in a line", str),
    "notify": Question("Where should it tell you? An Apprise URL, such as ntfy://TOPIC", _notify_url),
}
