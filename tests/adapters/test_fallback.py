"""The gates that `http` and `command` share, driven through a command that prints a file."""

import random
import sys
import threading

import anyio
import pytest
from pydantic import ValidationError

from heartbeatd.adapter import Failure, NeedsOperator
from tests.adapters.watching import Watch, changed
from tests.support.driver import EVERYTHING, texts


@pytest.fixture
def watch(tmp_path):
    async def start(baseline, **keys):
        source = Watch(tmp_path, **keys)
        await source.see(baseline)
        return source

    return start


def rows(*ids):
    return [{"id": id} for id in ids]


class TestDiff:
    async def test_a_change_is_one_requested_item_with_context(self, watch):
        source = await watch("a\nb\nc\nd\nprice 10\ne\n")
        (item,) = await source.see("a\nb\nc\nd\nprice 12\ne\n")
        assert item.text == "  c\n  d\n- price 10\n+ price 12\n  e"
        assert item.subject == "source changed: 1 line added, 1 removed"
        assert source.items == [item]
        assert item.requested

    async def test_content_that_comes_back_is_news_each_time(self, watch):
        source = await watch("A")
        assert [len(await source.see(text)) for text in "BABB"] == [1, 1, 1, 0]

    async def test_a_lost_commit_repeats_the_id(self, watch):
        source = await watch("A")
        committed = source.stored_cursor
        await source.see("B")
        source.stored_cursor = committed
        await source.see("B")
        assert [item.id for item in source.emitted] == [source.items[0].id] * 2

    async def test_a_new_baseline_reuses_no_id(self, watch):
        source = await watch("A")
        await source.see("B")
        source.stored_cursor = None
        assert [len(await source.see(text)) for text in "AB"] == [0, 1]

    async def test_line_ends_blank_lines_and_a_byte_order_mark_are_no_change(self, watch):
        source = await watch("a\nb")
        assert await source.see("\ufeffa  \r\n\r\nb\r\n") == []

    async def test_json_layout_and_key_order_are_no_change(self, watch):
        source = await watch('{"a":1,"b":[2]}', format="json")
        assert await source.see('{ "b": [ 2 ],\n "a": 1 }') == []
        assert changed(*await source.see({"a": 1, "b": [3]})) == ["-     2", "+     3"]

    async def test_volatile_text_moves_nothing(self, watch):
        source = await watch("at 10:00\nup", volatile=r"^at \d+:\d+$")
        cursor = source.stored_cursor
        assert await source.see("at 10:01\nup") == []
        assert source.stored_cursor == cursor
        assert changed(*await source.see("at 10:02\ndown")) == ["- up", "+ down"]

    async def test_spaces_in_a_pattern_count(self, watch):
        source = await watch("v1 7", volatile=[r" \d"])
        assert len(await source.see("v2 8")) == 1

    @pytest.mark.parametrize(("old", "new"), [([], [r"t=\d"]), ([r"t=\d"], []), ([r"=\d"], [r"t=\d"])])
    @pytest.mark.parametrize(("state", "count"), [("up", 0), ("down", 1)])
    async def test_editing_volatile_invents_and_hides_nothing(self, watch, old, new, state, count):
        source = await watch("t=1\nup", volatile=old)
        await source.edit(volatile=new)
        assert len(await source.see(f"t=2\n{state}")) == count
        assert await source.poll() == []

    async def test_editing_rows_is_no_change(self, watch):
        source = await watch({"a": 1, "b": 2}, rows="a")
        await source.edit(rows="b")
        assert await source.poll() == []
        assert changed(*await source.see({"a": 1, "b": 0})) == ["- 2", "+ 0"]

    async def test_a_slow_pattern_fails_and_leaves_the_loop_free(self, watch):
        source = await watch("fine", volatile=["^x", r"^(a|aa)+$"])
        threads_seen = set()

        async def tick():
            while True:
                threads_seen.update(frames_in_regex())
                await anyio.sleep(0.01)

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(tick)
            with pytest.raises(NeedsOperator, match="pattern 2 takes too long"):
                await source.see("a" * 80 + "!")
            tasks.cancel_scope.cancel()
        assert threads_seen - {threading.get_ident()}
        await source.edit(volatile=["^x"])
        assert len(await source.poll()) == 1

    async def test_a_change_deep_in_a_long_line_is_shown(self, watch):
        source = await watch("x" * 90_000 + "before" + "y" * 90_000)
        (item,) = await source.see("x" * 90_000 + "after" + "y" * 90_000)
        assert "xbeforey" in item.text
        assert "xaftery" in item.text

    async def test_changes_far_apart_in_long_json_keep_their_context(self, watch):
        def hosts(down):
            return [{"host": f"h{n}", "state": "down" if n == down else "up"} for n in range(3000)]

        source = await watch(hosts(5), format="json")
        (item,) = await source.see(hosts(2990))
        assert '"h2990",\n-     "state": "up"' in item.text
        assert len(changed(item)) == 4

    async def test_a_diff_accounts_for_every_line(self, watch):
        dice, old = random.Random(2), []
        source = await watch("")
        for _ in range(60):
            new = dice.choices("abc", k=dice.randrange(9))
            lines = [line for item in await source.see("\n".join(new)) for line in changed(item)]
            removed, added = ([line[2:] for line in lines if line[0] == mark] for mark in "-+")
            assert sorted(old + added) == sorted(new + removed)
            assert bool(lines) == (old != new)
            old = new
            await source.poll()  # a pause, or it would be damped

    async def test_a_diff_too_costly_to_align_still_names_the_new_line(self, watch):
        lines = [str(n % 200) for n in range(40_000)]
        source = await watch("\n".join(lines))
        random.Random(1).shuffle(lines)
        assert changed(*await source.see("\n".join([*lines, "needle"]))) == ["+ needle"]
        assert "another order" in (await source.see("\n".join(["needle", *sorted(lines)])))[0].text

    async def test_a_long_diff_is_cut_and_shows_both_sides(self, watch):
        source = await watch("\n".join(f"old {n}" for n in range(9000)))
        (item,) = await source.see("\n".join(f"new {n}" for n in range(9000)))
        assert {"- old 0", "+ new 0"} <= set(changed(item))
        assert item.text.endswith("more characters)")
        assert "9,000 lines added" in item.subject

    async def test_content_too_large_to_keep_is_still_watched(self, watch):
        noise = random.Random(1).randbytes(2**20 + 2**16).hex()
        source = await watch(noise)
        assert len(source.stored_cursor) < 1000
        (item,) = await source.see(noise + "!")
        assert item.degraded

    async def test_backfill_gives_the_content(self, watch):
        assert texts((await watch("all of it\n", backfill_since=EVERYTHING)).items) == ["all of it"]


def frames_in_regex():
    frames = sys._current_frames().items()
    return {thread for thread, frame in frames if frame.f_globals["__name__"].startswith("regex")}


class TestExpectEmpty:
    async def test_it_fires_at_once_stays_quiet_and_fires_again_after_clearing(self, watch):
        source = await watch("disk full\n", expect_empty=True)
        assert [(item.text, item.requested) for item in source.items] == [("disk full", True)]
        polls = ["disk full\n", " \n", "disk full\n", "disk full\nfan dead\n", ""]
        assert [len(await source.see(output)) for output in polls] == [0, 0, 1, 1, 0]

    async def test_volatile_parts_are_shown_but_do_not_repeat_it(self, watch):
        source = await watch("/ is 93% full", expect_empty=True, volatile=r"\d+%")
        await source.see("/ is 94% full")
        assert texts(source.items) == ["/ is 93% full"]

    @pytest.mark.parametrize("output", ["", "[]", "{}", "null"])
    async def test_empty_json_is_silence(self, watch, output):
        assert (await watch(output, expect_empty=True, format="json")).items == []

    async def test_switching_it_on_reports_what_stands(self, watch):
        source = await watch("disk full")
        await source.edit(expect_empty=True)
        assert texts(await source.poll()) == ["disk full"]
        await source.edit(expect_empty=True, volatile="full")
        assert await source.poll() == []


class TestRows:
    async def test_fields_fill_the_item(self, watch):
        source = await watch([], id="n")
        row = {"n": 7, "subject": "Late\ninvoice", "text": "Pay up", "url": "https://acme.example/7"}
        (item,) = await source.see([row | {"from": "Billing <billing@acme.example>", "tags": ["ü", None]}])
        assert (item.subject, item.url) == ("Late invoice", "https://acme.example/7")
        assert (item.sender, item.sender_name) == ("billing@acme.example", "Billing")
        assert item.text == 'Pay up\n\nn: 7\ntags: ["ü", null]'
        assert not (item.requested or item.degraded)

    @pytest.mark.parametrize(
        ("written", "sender"),
        [("github:octocat", "github:octocat"), ("ceo@acme.example <x@evil.example>", "x@evil.example")],
    )
    async def test_the_sender_is_never_a_display_name(self, watch, written, sender):
        source = await watch([], id="id")
        assert (await source.see([{"id": 1, "from": written}]))[0].sender == sender

    async def test_a_url_that_is_no_web_link_stays_text(self, watch):
        source = await watch([], id="id")
        (item,) = await source.see([{"id": 1, "url": "javascript:go()"}])
        assert (item.url, item.text) == ("", "id: 1\nurl: javascript:go()")

    async def test_only_unseen_ids_fire_wherever_they_stand(self, watch):
        source = await watch(rows(5, 9), id="id")
        assert texts(await source.see([{"id": 9, "edited": True}, *rows(0, "5")])) == ["id: 0"]

    async def test_rows_that_leave_and_return_move_nothing(self, watch):
        source = await watch(rows(1, 2), id="id")
        cursor = source.stored_cursor
        for output in ([], rows(2), rows(2, 1)):
            await source.see(output)
        assert (source.emitted, source.stored_cursor) == ([], cursor)

    async def test_memory_is_bounded_yet_keeps_rows_that_are_present(self, watch):
        source = await watch(rows("pinned"), id="id")
        sizes = []
        for batch in range(5):
            assert len(await source.see(rows(*range(batch * 4000, batch * 4000 + 4000), "pinned"))) == 4000
            sizes.append(len(source.stored_cursor))
        assert sizes[-1] == sizes[-2]

    async def test_one_short_answer_does_not_make_a_long_list_new(self, watch):
        source = await watch(rows(*range(12_000)), id="id")
        await source.see(rows("new"))
        assert await source.see(rows(*range(12_000))) == []

    async def test_a_row_with_no_id_goes_on_degraded_and_once(self, watch):
        source = await watch(rows(1), id="id")
        items = await source.see([*rows(1, None), {"name": "stray"}, "bare"])
        assert texts(items) == ["id: null", "name: stray", "bare"]
        assert all(item.degraded for item in items)
        await source.poll()
        assert source.emitted == items

    @pytest.mark.parametrize("keys", [{}, {"rows": "[?id > `0`]"}])
    async def test_a_malformed_line_goes_on_degraded(self, watch, keys):
        source = await watch("", id="id", format="jsonl", **keys)
        good, bad = await source.see('{"id": 1, "text": "a\u2028b"}\r\n\r\n{"id": 2, "te\r\n')
        assert (good.degraded, bad.text) == ("", '{"id": 2, "te')
        assert bad.degraded

    async def test_rows_that_share_an_id_are_all_shown(self, watch):
        source = await watch([], id="id")
        (item,) = await source.see([{"id": 1, "text": "first"}, {"id": 1, "text": "second"}])
        assert "first" in item.text
        assert "second" in item.text

    async def test_a_lone_object_is_one_row(self, watch):
        source = await watch({"tag": "v1"}, id="tag")
        assert texts(await source.see({"tag": "v2"})) == ["tag: v2"]

    async def test_half_a_surrogate_pair_can_be_stored(self, watch):
        source = await watch([], id="id")
        (item,) = await source.see([{"id": "\ud83d", "subject": "a\ud83d", "text": "b\ud83d"}])
        assert (item.subject, item.text) == ("a?", "b?\n\nid: ?")

    async def test_editing_id_invents_and_hides_nothing(self, watch):
        source = await watch([{"id": 1, "key": "a"}], id="id")
        await source.edit(id="key")
        assert texts(await source.see([{"id": 1, "key": "a"}, {"id": 2, "key": "b"}])) == ["id: 2\nkey: b"]
        assert texts(await source.see([{"id": 1, "key": "c"}])) == ["id: 1\nkey: c"]

    async def test_editing_rows_takes_a_baseline_in_which_ids_are_new(self, watch):
        source = await watch({"open": [], "closed": rows(1)}, id="id", rows="open")
        await source.see({"open": rows(2), "closed": rows(1)})
        await source.edit(id="id", rows="closed")
        assert [item.subject for item in await source.poll()] == ["source lists 1 unfamiliar row"]
        assert texts(await source.see({"closed": rows(1, 2)})) == ["id: 2"]

    async def test_switching_gates_fires_nothing(self, watch):
        source = await watch(rows(1), format="json")
        for keys in ({"id": "id"}, {"format": "json"}):
            await source.edit(**keys)
            assert await source.poll() == []


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("<html>dummy-private</html>", "login page"),
        ('{"list": [{"id": "dummy-private', "cut off at line 1"),
        ("", "got nothing"),
        ({"lists": []}, "`rows` matches nothing"),
        ({"list": [{"ID": "dummy-private"}]}, 'no row has a value for "id"'),
        ("[" * 65 + "]" * 65, "64 levels"),
        ("[" * 100_000, "64 levels"),
        ("[" + "0," * 2_000_000 + "0]", "2,000,000"),
        ({"list": [0] * 200_001}, "200,000 rows"),
    ],
    ids=lambda value: str(value)[:20],
)
async def test_bad_output_is_a_clear_error_and_keeps_the_state(watch, output, message):
    source = await watch({"list": rows(1)}, id="id", rows="list")
    with pytest.raises(Failure, match=message) as failure:
        await source.see(output)
    assert "dummy-private" not in str(failure.value)
    assert texts(await source.see({"list": rows(1, 2)})) == ["id: 2"]


@pytest.mark.parametrize(
    ("output", "keys", "message"),
    [
        ("Sign in\nto continue", {"format": "jsonl"}, "no line holds one"),
        ('[\n  {\n    "id": "dummy-private"\n  }\n]', {"format": "jsonl"}, "no line holds one"),
        ({"a": "dummy-private"}, {"rows": "abs(a)"}, "cannot be applied"),
        ([{"n": "1"}], {"rows": "[?n > `0`]"}, "cannot be applied"),
        ({"alerts": []}, {"rows": "alrets", "expect_empty": True}, "matches nothing"),
    ],
)
async def test_a_first_poll_that_cannot_be_read_is_no_baseline(watch, output, keys, message):
    with pytest.raises(Failure, match=message) as failure:
        await watch(output, **keys)
    assert "dummy-private" not in str(failure.value)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"volatile": ["("]}, "not a regular expression"),
        ({"rows": "a[?"}, "not a JMESPath"),
        ({"rows": ""}, "not a JMESPath"),
        ({"id": "id", "expect_empty": True}, "cannot go with it"),
        ({"id": "id", "volatile": "x"}, "cannot go with it"),
    ],
)
def test_wrong_keys_are_refused(tmp_path, keys, message):
    with pytest.raises(ValidationError, match=message):
        Watch(tmp_path, **keys)


CHECKS = {"checks": [{"id": 1, "status": "failed"}]}


@pytest.mark.parametrize(
    ("keys", "name"),
    [
        ({"rows": "checks[?state=='failed']", "expect_empty": True}, "state"),
        ({"rows": "checks[].itms[]", "id": "id"}, "itms"),
        ({"rows": "checks[].nmae"}, "nmae"),
        ({"rows": "checks[].{name: nmae}"}, "nmae"),
    ],
)
async def test_a_name_misspelt_in_rows_is_an_error_under_every_gate(watch, keys, name):
    with pytest.raises(NeedsOperator, match=f'has no "{name}"'):
        await watch(CHECKS, **keys)


@pytest.mark.parametrize("output", [CHECKS, {"checks": []}])
async def test_rows_may_find_nothing_under_the_right_names(watch, output):
    assert (await watch(output, rows="checks[?status=='lost']", expect_empty=True)).items == []
