"""Whole content that changes at every poll."""

import itertools

import pytest

from tests.adapters.watching import Watch
from tests.fakes.web import FakeWeb

ticks = itertools.count(1000)


def page(status="up", padding=0):
    return f"Generated at {next(ticks)}{'.' * padding}\na\nb\nc\nd\ne\nstatus {status}"


@pytest.fixture
async def restless(tmp_path):
    source = Watch(tmp_path)
    assert [len(await source.see(page())) for _ in range(11)] == [0] + [1] * 10
    return source


async def test_diffs_merge_hourly_across_restarts_and_a_blip_comes_first(restless):
    counts = []
    for minute in range(120):
        counts.append(len(await restless.see(page("down" if minute == 7 else "up"))))
        await restless.restart()
    assert counts == ([0] * 59 + [1]) * 2
    first, second = restless.items[-2:]
    assert (first.subject, first.thread, first.requested) == ("source changed 60 times", "source", True)
    assert first.text.startswith("  d\n  e\n- status up\n+ status down\n")
    assert [first.text.count("+ Generated"), second.text.count("+ Generated")] == [60, 60]


async def test_when_they_do_not_fit_only_lookalikes_are_left_out(restless):
    for minute in range(60):
        found = await restless.see(last := page("down" if minute == 7 else "up", padding=1000))
    (item,) = found
    assert "+ status down" in item.text and last.splitlines()[0] in item.text
    assert item.text.endswith("more did not fit)") and len(item.text) <= 20_000


async def test_settling_releases_what_was_held_and_ends_it(restless):
    await restless.see(page("down"))
    assert [len(await restless.poll()) for _ in range(3)] == [0, 0, 1]
    assert "+ status down" in restless.items[-1].text
    assert len(await restless.see(page())) == 1


async def test_a_pause_starts_the_count_again(tmp_path):
    source = Watch(tmp_path)
    for _ in range(4):
        for _ in range(9):
            await source.see(page())
        await source.poll()
    assert len(source.items) == 35


async def test_switching_to_ids_releases_what_was_held_and_rows_are_never_damped(restless):
    await restless.see(page("down"))
    await restless.edit(id="id")
    assert "+ status down" in (await restless.see([]))[0].text
    assert [len(await restless.see([{"id": id}])) for id in range(15)] == [1] * 15


async def test_the_owner_is_told_once_and_a_304_counts_as_settling(rig):
    web = rig.serve(FakeWeb())
    await rig.start(sources={"page": {"kind": "http", "url": web.url}})
    for episode in (1, 2):
        for _ in range(30):
            web.serve(page())
            await rig.run("30s")
        assert len(rig.verdicts()) == 11 * episode - 1
        await rig.run("5m")
        assert (len(rig.verdicts()), web.statuses[-1]) == (11 * episode, 304)
    (notice,) = rig.logged("notice")
    assert "heartbeatd try page" in notice["why"]
