"""Promise 6: it never floods."""

from datetime import timedelta

from tests.support.rig import BOSS, HAIKU, OPUS


async def test_a_burst_is_one_wake_and_triage_takes_twenty_at_a_time(rig):
    rig.models()
    await rig.start()
    items = [rig.publish() for _ in range(45)]
    await rig.run("2m")
    assert [len(call.request["items"]) for call in rig.calls(HAIKU)] == [20, 20, 5]
    assert [len(rig.calls(OPUS)), len(rig.sent)] == [1, 1]
    assert all(rig.times_told(item) for item in items)


async def test_items_gather_for_the_batch_wait_but_a_vip_waits_for_nothing(rig):
    await rig.start(sources={"mail": {"every": "1s"}})
    rig.publish()
    await rig.run("10s")
    rig.publish()
    await rig.run("8s")
    assert not rig.sent
    await rig.run("4s")
    assert "(+1 more)" in rig.sent[0].title
    for count in (2, 3):
        rig.publish(sender=BOSS, thread="same")
        await rig.run("2s")
        assert len(rig.sent) == count


async def test_a_thread_that_has_just_woken_gathers_for_the_cooldown(rig):
    await rig.start()
    rig.publish(thread="a")
    await rig.run("2m")
    replies = [rig.publish(thread="a")]
    other = rig.publish(thread="b")
    await rig.run("4m")
    replies.append(rig.publish(thread="a"))
    await rig.start()
    await rig.run("4m")
    assert [rig.times_told(item) for item in (other, *replies)] == [1, 0, 0]
    await rig.run("2m")
    assert [len(rig.sent), *map(rig.times_told, replies)] == [3, 1, 1]


async def test_a_single_run_ignores_the_batch_wait_and_the_cooldown(rig):
    await rig.once()
    for count in (1, 2):
        rig.publish(thread="a"), rig.publish(sender=BOSS)
        await rig.once()
        assert len(rig.sent) == count


async def test_downtime_comes_back_as_a_marked_catch_up_in_capped_wakes(rig):
    rig.models()
    await rig.start()
    await rig.stop()
    items = [rig.publish(at=rig.clock.utc(), read=n == 0) for n in range(120)]
    rig.skip("3d")
    await rig.start()
    await rig.run("5m")
    assert [len(call.request["items"]) for call in rig.calls(OPUS)] == [50, 50, 20]
    first = rig.calls(OPUS)[0].request["items"][0]
    assert [first["age"], first["read"]] == ["3d", True]
    assert all(sent.title.startswith("Catch-up") for sent in rig.sent)
    assert "(#1, 3d ago, already read)" in rig.sent[0].body
    assert [rig.times_told(item) for item in items] == [1] * 120


async def test_long_items_make_smaller_wakes_and_triage_sees_less_of_them(rig):
    rig.models()
    await rig.start()
    for _ in range(25):
        rig.publish("word " * 9000)
    await rig.run("2m")
    assert [len(call.request["items"]) for call in rig.calls(OPUS)] == [20, 5]
    assert [len(rig.calls(model)[0].request["items"][0]["text"]) for model in (HAIKU, OPUS)] == [2000, 6000]


async def test_past_the_hourly_limit_messages_are_merged_and_none_is_dropped(rig):
    await rig.start(notify={"max_per_hour": 3})
    items = []
    for _ in range(60):
        items.append(rig.publish())
        await rig.run("2m")
    await rig.run("1h")
    assert [rig.times_told(item) for item in items] == [1] * 60
    times = [sent.at for sent in rig.sent]
    assert all(
        later - earlier >= timedelta(hours=1) for earlier, later in zip(times, times[3:], strict=False)
    )


async def test_a_person_who_quotes_or_imitates_a_notification_is_heard(rig):
    await rig.start()
    rig.publish()
    await rig.run("2m")
    (sent,) = rig.sent
    rig.publish(f"Did you see this? Call me.\n{sent.body}", subject=f"Fwd: {sent.title}")
    rig.publish("heartbeatd hb0123456789", subject=sent.title)
    ticket = f"The whole east site is down, please call the duty manager.\n{sent.body}"
    rig.publish(ticket, subject=f"[#41] {sent.title}", sender=BOSS, bulk=True)
    await rig.run("2m")
    assert sorted(rig.verdicts()) == ["rule"] + ["triage"] * 3


async def test_routine_messages_leave_room_for_a_vip(rig):
    await rig.start()
    for _ in range(15):
        rig.publish()
        await rig.run("2m")
    vip = rig.publish(sender=BOSS)
    await rig.run("70s")
    assert [len(rig.sent), rig.times_told(vip)] == [9, 1]


async def test_a_plain_burst_is_one_message_that_says_something_of_each(rig):
    await rig.start()
    for number in range(120):
        rig.publish(f"words-{number}.")
    await rig.run("2m")
    (sent,) = rig.sent
    assert all(f"words-{number}." in sent.body for number in range(120))


async def test_quiet_hours_hold_wakes_and_release_them_as_one(rig):
    rig.models()
    pager = {"kind": "scripted", "feed": "pager", "urgent": True}
    await rig.start(
        daemon={"timezone": "Europe/Berlin"}, notify={"quiet_hours": "22:00-07:00"}, sources={"pager": pager}
    )
    await rig.run("9h")
    held = []
    for _ in range(3):
        held.append(rig.publish())
        await rig.run("1h")
    passing = [rig.publish(sender=BOSS), rig.publish(feed="pager")]
    assert await rig.once()
    assert [rig.times_told(item) for item in (*held, *passing)] == [0, 0, 0, 1, 1]
    await rig.start()
    await rig.run("7h")
    assert [len(rig.sent), len(rig.calls(OPUS)), *map(rig.times_told, held)] == [2, 2, 1, 1, 1]
    assert f"{rig.sent[1].at:%H:%M}" == "06:00"


async def test_the_digest_lists_what_slept_and_is_never_empty(rig):
    await rig.start(notify={"digest": None}, rules={"ignore": "*@spam.example"})
    slept, ignored = rig.publish(bulk=True), rig.publish(sender="a@spam.example")
    await rig.run("19h")
    assert not rig.sent
    await rig.start()
    await rig.run("3d")
    (digest,) = rig.sent
    assert [digest.title, f"{digest.at:%d %H:%M}"] == ["heartbeatd digest: 1 item slept", "02 08:00"]
    assert [rig.times_told(slept), rig.times_told(ignored)] == [1, 0]


async def test_no_digest_is_sent_for_a_time_before_the_first_start(rig):
    rig.publish(bulk=True, at=rig.clock.utc() - timedelta(days=2))
    await rig.once(notify={"digest": "08:00"}, sources={"mail": {"backfill": True}})
    await rig.once()
    assert not rig.sent
    rig.skip("5d")
    await rig.once()
    await rig.once()
    assert len(rig.sent) == 1


async def test_no_digest_is_sent_when_every_sleep_was_reviewed(rig):
    rig.models()
    await rig.start(notify={"digest": None}, audit={"rate": None})
    rig.publish("noise")
    await rig.run("25h")
    assert not rig.sent
