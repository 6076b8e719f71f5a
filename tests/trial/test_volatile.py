"""A suggestion is pasted into the config, and the real gate then judges later content."""

import json
import random
import tomllib
import uuid
from base64 import b64encode
from datetime import UTC, datetime

import pytest

from tests.fakes.web import FakeWeb
from tests.support.cli import heartbeatd

MOMENTS = [
    datetime(2025, 10, 7, 9, 0, 1, 5, UTC),
    datetime(2025, 10, 7, 9, 0, 2, 99, UTC),
    datetime(2026, 1, 31, 23, 59, 59, 123456, UTC),
]
CLOCKS = (
    "%H:%M:%S",
    "%Y-%m-%dT%H:%M:%S.%f+00:00",
    "%a %b %e %H:%M:%S UTC %Y",
    "%a, %d %b %Y %H:%M:%S GMT",
    "%B %d, %Y at %I:%M:%S %p",
    "%d.%m.%Y %H:%M:%S",
    "%d/%b/%Y:%H:%M:%S +0000",
    "%A %H:%M:%S",
)
SEEDED = random.Random(1)
# A template with a real figure in it, and three values of the noise: two to learn from, and a later one.
CASES = [
    *(("Made {}, price {}", [moment.strftime(form) for moment in MOMENTS]) for form in CLOCKS),
    ("{}\nprice {}", [moment.strftime(CLOCKS[2]) for moment in MOMENTS]),
    ("{}\n{}", ["1759999999", "1760000000", "1860000000"]),
    ('"id": "{}",\n"n": {}', [uuid.UUID(int=SEEDED.getrandbits(128)) for _ in range(3)]),
    ("nonce={} price={}", [b64encode(SEEDED.randbytes(32)).decode() for _ in range(3)]),
    ("took {} ms for {} rows", ["0.12", "0.3", "14"]),
    ("{} users online\n{} jobs failed", [42, 43, 1000]),
    ("server 1: {} ms\nserver 2: {} ms", [20, 21, 300]),
    ("Mem: {:>7} {:>7}", [999, 1001, 5]),
    ("Tip: {}\nPrice: {}", ["drink water, often", "sleep", "go for a walk"]),
    ('it\'s (a+b)* [{}] "x" \x1b {}', [5, 6, 70]),
    ("更新 {} 价格 {}", ["12:00:01", "12:00:02", "1:02:03"]),
]


@pytest.fixture
def between(configured, tmp_path, meanwhile):
    def run(first, second, *args, **keys):
        (page := tmp_path / "page").write_text(first)
        meanwhile[:] = [lambda _: page.write_text(second)]
        config = configured(sources={"it": {"kind": "command", "command": ["cat", "page"], **keys}})
        return heartbeatd("try", "it", "-c", config, *args).out

    return run


def unstable(between, *texts, **keys):
    return json.loads(between(*texts, "--json", **keys))["unstable"]


@pytest.mark.parametrize(("template", "noise"), CASES)
def test_the_suggestion_quiets_later_noise_and_hides_no_news(between, template, noise):
    first, second, later = (template.format(value, 10) for value in noise)
    out = between(first, second)
    pasted = tomllib.loads(out[out.index("\nvolatile = ") :])
    assert unstable(between, first, later, **pasted) is None
    assert unstable(between, first, template.format(noise[2], 11), **pasted)


def test_it_names_the_lines_that_differ(between):
    found = unstable(between, "Plans\nAt 10:00:01\nPrice 5", "Plans\nAt 10:00:02\nPrice 5")
    assert found["lines"] == ["- At 10:00:01", "+ At 10:00:02"]


def test_several_values_in_one_line(between):
    line = " {} up 3 days,  {} users,  load average: {}, {}, 0.30".format
    first = line("12:00:01", 2, 0.1, 0.2)
    volatile = unstable(between, first, line("12:00:02", 2, 0.11, 0.21))["volatile"]
    assert unstable(between, first, line("13:10:00", 2, 4.5, 1.25), volatile=volatile) is None
    assert unstable(between, first, line("13:10:00", 3, 4.5, 1.25), volatile=volatile)


def test_the_patterns_that_it_has_are_kept(between):
    found = unstable(between, "a 1\nb 1", "a 2\nb 2", volatile=r"a \d")
    assert found["lines"] == ["- b 1", "+ b 2"]
    assert unstable(between, "a 1\nb 1", "a 3\nb 3", **tomllib.loads(found["toml"])) is None


def test_it_says_when_steady_lines_would_be_hidden_too(between):
    assert "also hides part of 2 lines" in between("n: 1\nn: 5\nn: 9", "n: 1\nn: 6\nn: 9")


def test_it_is_checked_against_more_than_the_diff_can_show(between):
    first, second = ("".join(f"row seen {n + start}\n" for n in range(3000)) for start in (0, 5000))
    assert len(unstable(between, first, second)["volatile"]) == 1
    assert unstable(between, first + "up", second + "down")["volatile"] == []


@pytest.mark.parametrize(
    ("first", "second", "keys"),
    [
        ("At 10:00:01", "At 10:00:02\nThe disk failed", {}),
        ("up:\nhost alpha\ndown:", "up:\ndown:\nhost alpha", {}),
        ("log started\nlog ready", "log ready\nlog crashed", {}),
        ("up", "down", {}),
        ("41", "42", {"expect_empty": True}),
    ],
)
def test_no_suggestion_would_hide_whole_lines(between, first, second, keys):
    out = between(first, second, **keys)
    assert "No narrow `volatile`" in out and "volatile =" not in out


def test_json_over_http(configured, meanwhile):
    with FakeWeb() as web:
        source = {"kind": "http", "url": web.url}

        def after(second, **keys):
            web.serve({"stock": 4, "served": "2025-10-07T09:00:01Z"})
            meanwhile[:] = [lambda _: web.serve(second)]
            config = configured(sources={"it": source | keys})
            return json.loads(heartbeatd("try", "it", "--json", "-c", config).out)["unstable"]

        pasted = tomllib.loads(after({"stock": 4, "served": "2025-10-07T09:00:02Z"})["toml"])
        assert after({"stock": 4, "served": "2026-01-01T00:00:00Z"}, **pasted) is None
        assert after({"stock": 3, "served": "2026-01-01T00:00:00Z"}, **pasted)
