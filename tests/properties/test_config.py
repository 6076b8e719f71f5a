import fnmatch
from contextlib import suppress

import pytest
import tomlkit
from hypothesis import given
from hypothesis import strategies as st

from heartbeatd.config import tables
from heartbeatd.config.files import ConfigError
from heartbeatd.config.kinds import adapter_type, installed_kinds
from heartbeatd.config.load import load_config
from heartbeatd.domain import Item
from heartbeatd.gates.rules import apply_rules
from tests.properties.seeded import examples

URL = "http://127.0.0.1:9/"
GOOGLE = {"credentials": "google.json", "base_url": URL}
SOURCES = {
    "calendar": GOOGLE,
    "command": {"command": ["true"]},
    "drive": GOOGLE,
    "feed": {"url": URL},
    "files": {"path": "inbox"},
    "github": {"token": "dummy", "base_url": URL},
    "gmail": GOOGLE,
    "http": {"url": URL},
    "ical": {"url": URL},
    "imap": {"host": "127.0.0.1", "user": "owner", "password": "dummy"},
    "outlook": {"credentials": "microsoft.json", "base_url": URL},
    "slack": {"token": "xoxp-dummy", "base_url": URL},
    "sql": {"url": "sqlite:///a.db", "query": "SELECT 1"},
    "webhook": {"secret": "dummy-hook-secret-of-some-length"},
}
TABLES = ("Daemon", "Rules", "Triage", "Agent", "Audit", "Budget", "Notify")
AWKWARD = [
    "",
    " ",
    "\0",
    "a\0b",
    "~nobody-here/x",
    "[",
    "(",
    "*",
    "**",
    "http://[",
    "24:00",
    "* * 31 2 *",
    "9" * 400,
]
scalars = (
    st.sampled_from([*AWKWARD, "1s", URL, "anthropic", "/", "..", "http://\u2100/", "x" * 300])
    | st.text(max_size=8)
    | st.integers()
    | st.floats()
    | st.booleans()
    | st.dates()
    | st.times()
)
keys = st.sampled_from(["env", "file", "credential", "urls", "vips", "x", ""])
values = scalars | st.lists(scalars, max_size=2) | st.dictionaries(keys, scalars, max_size=2)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "config.toml"


def load(path, content):
    path.write_text(tomlkit.dumps(content))
    return load_config(path)


def loads_or_is_refused(path, content):
    try:
        load(path, content)
    except ConfigError as refusal:
        assert str(path.parent) in str(refusal) or str(refusal).startswith("/")


@examples(150)
@given(st.sampled_from(TABLES), st.booleans(), st.data())
def test_any_value_in_a_table_loads_or_is_refused(path, table, in_seat, data):
    key = data.draw(st.sampled_from(list(getattr(tables, table).model_fields)))
    content = {table.lower(): {key: data.draw(values)}}
    loads_or_is_refused(path, {"seats": {"dana": content}} if in_seat else content)


@examples(200)
@given(st.sampled_from(list(SOURCES)), st.data())
def test_any_value_in_a_source_loads_or_is_refused(path, kind, data):
    own = st.sampled_from(list(adapter_type(kind).settings_type.model_fields))
    key = data.draw(own | st.sampled_from(list(tables.SourceKeys.model_fields)))
    source = {"kind": kind, **SOURCES[kind], key: data.draw(values)}
    loads_or_is_refused(path, {"daemon": {"listen": 8787}, "sources": {"one": source}})


def test_those_sources_start_valid(path):
    sources = {kind: {"kind": kind, **keys} for kind, keys in SOURCES.items()}
    config = load(path, {"daemon": {"listen": 8787}, "sources": sources})
    assert config.sources.keys() == installed_kinds().names - {"scripted"}


@examples(100)
@given(st.sampled_from(["include", "seats", "sources", "prices", "daemon"]), values)
def test_any_value_at_the_top_loads_or_is_refused(path, key, value):
    loads_or_is_refused(path, {key: value})


@examples(50)
@given(st.binary(max_size=40))
def test_any_bytes_load_or_are_refused(path, raw):
    path.write_bytes(raw)
    with suppress(ConfigError):
        assert load_config(path).sources == {}


@examples(100)
@given(st.text("ab*", min_size=1, max_size=6), st.lists(st.text("ab", max_size=6), min_size=5))
def test_a_sender_pattern_matches_as_a_shell_would(path, pattern, senders):
    source = {"kind": "scripted", "rules": {"vips": [pattern]}}
    source = load(path, {"sources": {"one": source}}).sources["one"]
    for sender in senders:
        assert bool(apply_rules(Item(id="1", sender=sender), source)) == fnmatch.fnmatch(sender, pattern)
