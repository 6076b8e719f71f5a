"""Every released name is still there. New ones are welcome."""

import json
import re

from heartbeatd import adapter
from tests.released.scene import HERE, needs_proc
from tests.released.surface import json_keys, log_events, reload_keys
from tests.setup.conftest import logging_restored  # noqa: F401 (fixture)

RELEASED = json.loads((HERE / "surface.json").read_text())


def test_the_adapter_interface_keeps_its_names():
    assert set(RELEASED["adapter"]) - {name for name in adapter.__all__ if hasattr(adapter, name)} == set()


@needs_proc
def test_each_command_keeps_its_json_keys(tmp_path_factory):
    today = json_keys(tmp_path_factory.mktemp("scene")) | {
        "reload": reload_keys(tmp_path_factory.mktemp("run"))
    }
    released = RELEASED["json"]
    assert [
        (command, key) for command in released for key in released[command] if key not in today[command]
    ] == []


def test_the_log_keeps_its_events():
    assert set(RELEASED["events"]) - log_events() == set()


def test_the_manual_lists_exactly_the_events_that_are_logged():
    manual = (HERE.parents[1] / "docs/commands.md").read_text()
    (table,) = re.findall(r"^\| event \|.*\n((?:\|.*\n)+)", manual, re.MULTILINE)
    first_cells = [row.split("|")[1] for row in table.splitlines()]
    assert set(re.findall(r"`(\w+)`", " ".join(first_cells))) == log_events()
