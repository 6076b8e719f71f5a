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
from heartbeatd.setup.questions import OPENCLAW_EXAMPLES, STARTERS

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
"""
_AUDIT = """\
[audit]                                   # reviews what slept
{backend}
screen = true                             # and reads what woke, to spare the agent a turn

"""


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
        sources="\n".join(_sources(answers["watch"])),
        vips=line("vips", answers["vip"], ["boss@acme.example"]),
        about=line("about", "".join(answers["about"]), "I run engineering at Acme, and am on call."),
        triage=triage,
        agent=agent,
        audit=_AUDIT.format(backend=backend) if has_model and acts else "",
        urls=line("urls", answers["notify"], ["ntfy://TOPIC"]),
    )


def _traits(table: str) -> Traits:
    return KINDS[tomllib.loads(table)["kind"]]


def _sources(watched: Sequence[str]) -> Iterator[str]:
    ready = [STARTERS["watch"][name]["toml"] for name in watched if name in STARTERS["watch"]]
    yield from ready
    taken = set(re.findall(r"\[sources\.(\w+)]", "".join(ready)))
    for place in (place for place in watched if place not in STARTERS["watch"]):
        if place.startswith("/"):
            title = Path(place).name
            keys = f'kind = "files"\npath = {_toml(place)}'
        else:
            title = urlsplit(place).hostname or ""
            keys = f'kind = "http"\nurl = {_toml(place)}\nevery = "15m"'
        name = free_name("-".join(re.findall(r"[a-z0-9]+", title.lower())) or "source", taken)
        taken.add(name)
        yield f"[sources.{name}]\n{keys}\n"


def _toml(value: Sequence[str]) -> str:
    """Format a TOML value with JSON's escapes. tomlkit writes newer escapes, which tomllib refuses."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
