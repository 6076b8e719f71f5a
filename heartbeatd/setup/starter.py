"""Writes a first config from the answers to `init`."""

import json
import os
import re
import shlex
import tomllib
from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from urllib.parse import urlsplit

from heartbeatd.config.backends import KINDS, Traits
from heartbeatd.setup.ownership import acting_for, make_folder, save
from heartbeatd.setup.questions import OPENCLAW_EXAMPLES, STARTERS, imap_server

Answers = Mapping[str, Sequence[str]]

_CONFIG = """\
# heartbeatd. Saving this file reloads it, and `heartbeatd check` says what is wrong with it.
# Every key is in docs/configuration.md.

{sources}
[rules]                                   # free, and before any model
{vips}
keywords = ["urgent", "outage"]           # these wake too
# ignore = ["*@news.example"]

[triage]                                  # screens what the rules leave
{about}
{triage}
[agent]                                   # is woken for what matters
{agent}
{audit}[budget]
daily_usd = 5.0                           # past this, what wakes is delivered as it came

[notify]
{urls}
# quiet_hours = "22:00-07:00"

[daemon]
# listen = "127.0.0.1:8787"               # for the dashboard, and for alerts and check-ins that are pushed
"""
_AUDIT = """\
[audit]                                   # reviews what slept
{backend}
screen = true                             # and reads what woke, to spare the agent a turn

"""
_FILES = 'kind = "files"\npath = {}'
_PAGE = 'kind = "http"\nurl = {}\nevery = "15m"'
_SITE_CHECK = """\
kind = "http"
url = {}
expect_status = 200                       # tells you when it is down, and when it is back up
# expect_text = "Welcome"                 # an error page can have that status too"""


def write_config(path: Path, answers: Answers, config_option: str) -> list[str]:
    """Write the config and return the owner's next steps. Secret files are created empty and private."""
    owner = acting_for(path)
    save(path, _config(answers), owner)
    steps = []
    for group, choices in STARTERS.items():
        for starter in filter(None, map(choices.get, answers[group])):
            name = starter.get("creates", "")
            made = path.parent / name
            if name.endswith("/"):
                make_folder(made, owner)
            elif name and not os.path.lexists(made):
                save(made, "", owner)
            steps.append(starter.get("next", "").format(path=shlex.quote(str(made)), c=config_option))
    if "openclaw" in answers["agent"] and not all(answers[name] for name in OPENCLAW_EXAMPLES):
        steps.append("Set `channel`, `to` and `agent_id` under [agent] (docs/from-a-heartbeat.md)")
    if not answers["notify"]:
        steps.append("Set `urls` under [notify]; until then, notifications go only to the log")
    return list(dict.fromkeys(filter(None, steps)))


def free_name(name: str, taken: Container[str]) -> str:
    """Return the name, adding -2, -3 and so on if it is taken."""
    names = (name if number == 1 else f"{name}-{number}" for number in count(1))
    return next(each for each in names if each not in taken)


def _config(answers: Answers) -> str:
    def line(key: str, value: Sequence[str], example: Sequence[str]) -> str:
        return f"{key} = {_toml(value)}" if value else f"# {key} = {_toml(example)}"

    triage, agent = (STARTERS[group][answers[group][0]]["toml"] for group in ("triage", "agent"))
    if "openclaw" in answers["agent"]:
        for name, example in OPENCLAW_EXAMPLES.items():
            agent += line(name.replace("-", "_"), "".join(answers[name]), example) + "\n"
    has_model, acts = _traits(triage).is_called, _traits(agent).can_act
    backend = triage.partition("\n[")[0].strip()  # without the tables that follow it
    return _CONFIG.format(
        sources="\n".join(_sources(answers)),
        vips=line("vips", answers["vip"], ["boss@acme.example"]),
        about=line("about", "".join(answers["about"]), "I run engineering at Acme, and am on call."),
        triage=triage,
        agent=agent,
        audit=_AUDIT.format(backend=backend) if has_model and acts else "",
        urls=line("urls", answers["notify"], ["ntfy://TOPIC"]),
    )


def _traits(table: str) -> Traits:
    return KINDS[tomllib.loads(table)["kind"]]


def _sources(answers: Answers) -> Iterator[str]:
    starters = STARTERS["watch"]
    ready = [starters[name]["toml"] for name in answers["watch"] if name in starters]
    yield from (table.replace("$login", _imap_login(answers)) for table in ready if table)
    taken = set(re.findall(r"\[sources\.([\w-]+)]", "".join(ready)))
    others = [(url, _SITE_CHECK) for url in answers["site"]]
    others += [(at, _FILES if at.startswith("/") else _PAGE) for at in answers["watch"] if at not in starters]
    for place, keys in others:
        title = Path(place).name if keys is _FILES else urlsplit(place).hostname or ""
        if keys is _SITE_CHECK:  # "nas-lan-2 is down" would not say which of a host's services it is
            title += f" {urlsplit(place).port or ''}"
        name = free_name("-".join(re.findall(r"[a-z0-9]+", title.lower())) or "source", taken)
        taken.add(name)
        yield f"[sources.{name}]\n{keys.format(_toml(place))}\n"


def _imap_login(answers: Answers) -> str:
    keys = imap_server("".join(answers["imap-host"])) | {"user": "".join(answers["imap-user"])}
    return "\n".join(f"{key} = {_toml(value)}" for key, value in keys.items())


def _toml(value: Sequence[str] | int) -> str:
    """Format a TOML value with JSON's escapes. tomlkit writes newer escapes, which tomllib refuses."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
