import json
from contextlib import suppress
from datetime import timedelta

import pytest

from heartbeatd.adapter import NeedsOperator, RetryAt, Transient
from heartbeatd_adapters.google.signin import SignIn
from tests.fakes.drive import FOLDER, ME, PEER, FakeDrive
from tests.fakes.google import DRIVE_SCOPE, NOT_FOUND, OWNER, error
from tests.support.driver import Clock, Driver
from tests.worlds import world

SETTLE, HOUR, DAY = 900, 3600, 86400
TEAM = {"driveId": "team"}


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def drive(clock):
    with FakeDrive(clock) as drive:
        yield drive


@pytest.fixture
def plan(drive, clock):
    id = drive.add("Plan")
    drive.share(id)
    clock.advance(hours=1)
    return id


@pytest.fixture
def table(drive, tmp_path):
    return drive.source_table("drive", tmp_path)


@pytest.fixture
async def source(table, plan, tmp_path, clock):
    async with Driver(table, folder=tmp_path, clock=clock) as source:
        await source.poll()
        clock.advance(seconds=1)
        yield source


async def settled(source):
    return await source.poll() + await source.poll(after=SETTLE)


def subjects(items):
    return sorted(item.subject for item in items)


async def test_a_share_is_told_at_once_and_once(drive, source, clock):
    id = drive.add("Budget", description="For the board")
    drive.share(id, by=PEER)
    shared = clock()
    (item,) = await source.poll()
    assert (item.subject, item.text) == ("Shared document: Budget", "Shared by Peer.\n\nFor the board")
    assert (item.sender, item.sender_name, item.at) == ("peer@acme.example", "Peer", shared)
    assert (item.url, item.thread, item.to_me) == (f"https://drive.example/d/{id}", id, True)
    drive.view(id)
    assert await settled(source) == []


async def test_an_edit_waits_for_the_file_to_be_left_alone(drive, source, plan):
    drive.edit(plan, by=PEER)
    assert await source.poll() == []
    drive.edit(plan, name="Final plan")
    await source.poll()
    await source.restart()
    drive.view(plan)
    assert await source.poll(after=SETTLE - 61) == []
    (item,) = await source.poll(after=1)
    assert (item.subject, item.sender) == ("Edited document: Final plan", "boss@acme.example")
    assert item.text.startswith("Edited by Peer, Boss.")


@pytest.mark.parametrize("skew", [-1, 0, 1], ids=["clock behind", "clock right", "clock ahead"])
async def test_an_afternoon_of_editing_is_two_items(drive, source, plan, clock, skew):
    drive.clock = lambda: clock() - timedelta(hours=skew) / 2
    await source.poll()
    for _ in range(5 * 20):
        drive.edit(plan)
        await source.poll(after=180)
    assert len(source.emitted) == 1
    await settled(source)
    assert subjects(source.emitted) == ["Edited document: Plan"] * 2


async def test_with_no_wait_each_edit_is_told(drive, source, table, plan):
    await source.restart(table | {"settle": 0})
    for _ in range(2):
        drive.edit(plan)
        assert len(await source.poll()) == 1


async def test_a_new_file_is_added_once_and_then_edited(drive, source):
    id = drive.add("Untitled")
    await source.poll()
    drive.edit(id, name="Minutes")
    drive.add("scan.pdf", mimeType="application/pdf", modifiedTime="2009-01-01T00:00:00.000Z")
    assert subjects(await settled(source)) == ["Added document: Minutes", "Added file: scan.pdf"]
    drive.edit(id)
    assert subjects(await settled(source)) == ["Edited document: Minutes"]


async def test_opening_a_file_is_not_news(drive, source, plan):
    drive.view(plan)
    assert await settled(source) == []
    drive.edit(plan)
    await settled(source)
    for wait in (HOUR, 40 * DAY):
        await source.poll(after=wait)
        drive.view(plan)
        await settled(source)
    assert len(source.emitted) == 1


async def test_the_owners_own_work_is_not_news_and_hides_no_edit_that_was_seen(drive, source, plan):
    mine, scrap = drive.add("Mine", by=ME), drive.add("Scrap", by=ME, **TEAM)
    drive.edit(plan)
    await source.poll()
    drive.edit(plan, by=ME)
    drive.trash(mine, by=ME)
    drive.trash(scrap, by=ME)
    (item,) = await settled(source)
    assert (item.subject, item.sender_name) == ("Edited document: Plan", "Boss")


async def test_an_edit_made_offline_days_ago_is_news(drive, source, plan):
    await source.poll(after=30 * DAY)
    friday = drive.now()
    drive.add(by=ME)
    await source.poll(after=3 * DAY)
    drive.edit(plan, modifiedTime=friday)
    assert subjects(await settled(source)) == ["Edited document: Plan"]


async def test_a_baseline_by_a_fast_clock_loses_nothing(drive, table, plan, tmp_path, clock):
    fast = Clock()
    fast.time = clock() + timedelta(hours=1)
    source = Driver(table, folder=tmp_path, clock=fast)
    await source.poll()
    drive.view(plan)
    drive.add("Budget")
    assert subjects(await settled(source)) == ["Added document: Budget"]


async def test_trashing_is_told_for_the_folder_and_not_its_contents(drive, source, plan):
    folder, inside = drive.add("Old", mimeType=FOLDER, **TEAM), drive.add("Inside", **TEAM)
    await source.poll()
    drive.trash(folder, by=PEER)
    drive.touch(inside, trashed=True, explicitlyTrashed=False)
    drive.trash(plan)
    assert [(item.subject, item.sender) for item in await settled(source)] == [
        ("Trashed folder: Old", "peer@acme.example"),
        ("Trashed document: Plan", ""),
    ]


async def test_a_shared_drive_is_bulk_but_for_the_files_the_owner_has_opened(drive, source):
    drive.add("Theirs", **TEAM)
    drive.view(drive.add("Opened", **TEAM))
    drive.add("In my folder", ownedByMe=True)
    assert [(item.bulk, item.to_me) for item in await settled(source)] == [
        (True, None),
        (False, None),
        (False, True),
    ]


async def test_changes_with_no_file_or_an_odd_one_hold_up_nothing(drive, source, plan):
    drive.checked = False
    drive.edit(plan)
    await source.poll()
    drive.remove(plan)
    drive.record("team", changeType="drive", **TEAM)
    drive.add("Odd", lastModifyingUser=None, mimeType=None, modifiedTime="soon", webViewLink=None)
    (item,) = await settled(source)
    assert (item.subject, item.sender) == ("Added file: Odd", "")
    assert item.text.startswith("Added by someone.")


async def test_a_display_name_is_never_the_sender(drive, source, plan):
    drive.edit(plan, by={"displayName": "boss@acme.example"})
    (item,) = await settled(source)
    assert item.sender == ""


async def test_a_file_dated_in_the_future_hides_nothing(drive, source, plan):
    drive.add("Ahead", modifiedTime="2999-01-01T00:00:00.000Z")
    assert subjects(await settled(source)) == ["Added document: Ahead"]
    drive.edit(plan)
    assert subjects(await settled(source)) == ["Edited document: Plan"]


async def test_a_burst_loses_nothing_and_leaves_the_cursor_small(drive, source):
    drive.page_size = 70
    for _ in range(400):
        drive.add()
    await source.poll()
    assert len(source.stored_cursor) < 60_000
    await settled(source)
    assert len(source.emitted) == len(source.items) == 400
    assert len(source.stored_cursor) < 200


@pytest.mark.parametrize("refusal", [None, error(400, "invalid"), NOT_FOUND], ids=["kept", "400", "404"])
async def test_two_weeks_of_downtime_leave_no_gap_and_repeat_nothing(drive, source, plan, clock, refusal):
    drive.add("Told")
    await settled(source)
    await source.restart()
    drive.edit(plan)
    for _ in range(7):
        drive.add("Missed", **TEAM)
    drive.share(drive.add("Old", createdTime="2009-01-01T00:00:00Z", modifiedTime="2009-01-01T00:00:00Z"))
    clock.advance(days=14)
    if refusal:
        drive.bad_token = refusal
        drive.expire_tokens()
    missed = ["Added document: Missed"] * 7 + ["Edited document: Plan", "Shared document: Old"]
    assert subjects(await source.poll()) == missed
    drive.share(drive.add("Afterwards"))
    assert subjects(await settled(source)) == ["Shared document: Afterwards"]


async def test_a_request_that_is_always_rejected_is_a_failure(drive, source):
    drive.intercept = lambda request: error(400, "invalid") if request.path.endswith("changes") else None
    with pytest.raises(Transient, match="rejected"):
        await source.poll()


async def test_a_search_whose_page_token_went_stale_starts_again(drive, source):
    for _ in range(8):
        drive.share(drive.add())
    drive.expire_tokens()
    drive.intercept = lambda r: error(400, "invalid") if "file" in r.param("pageToken", "") else None
    await source.poll()
    assert isinstance(source.problem, Transient)
    drive.intercept = lambda request: None
    await source.poll()
    assert (len(source.items), source.problem) == (8, None)


async def test_a_throttled_catch_up_keeps_its_progress(drive, source):
    for _ in range(10):
        drive.share(drive.add())
    allowance = []
    drive.intercept = lambda _: None if allowance and allowance.pop() else error(403, "userRateLimitExceeded")
    for _ in range(4):  # the account, and one of the four pages
        allowance[:] = [True, True]
        await source.restart()
        with suppress(RetryAt):
            await source.poll()
    assert len(source.emitted) == len(source.items) == 10


async def test_backfill_gives_what_happened_since_then(drive, table, plan, tmp_path, clock):
    clock.advance(days=5)
    for _ in range(5):
        drive.add("Recent")
    clock.advance(hours=1)
    source = Driver(table, folder=tmp_path, clock=clock, backfill_since=clock() - timedelta(days=1))
    assert subjects(await source.poll()) == ["Added document: Recent"] * 5


async def test_another_account_takes_a_new_baseline(drive, source):
    drive.account = "other@acme.example"
    drive.share(drive.add("Already there"))
    await source.restart()
    assert await settled(source) == []
    assert ["another Drive" in notice for notice in source.notices] == [True]
    drive.share(drive.add("Budget"))
    assert subjects(await source.poll()) == ["Shared document: Budget"]


async def test_a_quiet_poll_is_one_request_and_moves_nothing(drive, source, plan, clock):
    drive.edit(plan)
    await source.poll()
    cursor = source._cursors.validate_json(source.stored_cursor)
    drive.requests.clear()
    clock.advance(minutes=1)
    assert (await source._adapter.changes(cursor)).cursor is cursor
    assert len(drive.requests) == 1


async def test_a_sign_in_reads_drive_only_if_it_was_asked_to(drive, table, tmp_path, clock):
    async def poll_after(sign_in):
        saved = sign_in.finish(drive.consent(sign_in.url))
        await Driver(table | {"credentials": saved}, folder=tmp_path, clock=clock).poll()
        return json.loads(saved)

    client = json.dumps(drive.desktop_client())
    with pytest.raises(NeedsOperator, match=r"may not read Google Drive; run `.* --drive`"):
        await poll_after(SignIn(client))
    sign_in = SignIn(client, drive=True)
    with pytest.raises(NeedsOperator, match="Google Drive was not granted"):
        sign_in.finish(drive.consent(sign_in.url, untick=[DRIVE_SCOPE]))
    assert DRIVE_SCOPE in (await poll_after(sign_in))["scopes"]


async def test_a_service_account_without_the_scope_is_told_it(drive, table, tmp_path, clock):
    drive.delegated_scopes.remove(DRIVE_SCOPE)
    delegated = table | {"credentials": json.dumps(drive.service_account()), "user": OWNER}
    with pytest.raises(NeedsOperator, match=f"delegation for {DRIVE_SCOPE}"):
        await Driver(delegated, folder=tmp_path, clock=clock).poll()


async def test_the_owner_hears_once_of_an_hour_of_edits(rig):
    seat = rig.serve(world("drive", rig.folder, rig.clock.utc))
    plan = seat.server.add("Plan")
    rig.skip("1d")
    await rig.start(sources={"mail": None, "drive": seat.table})
    for _ in range(30):
        seat.server.edit(plan, by=PEER)
        await rig.run("2m")
    await rig.start()
    await rig.run("1h")
    assert [sent.title for sent in rig.sent] == ["Peer: Edited document: Plan"]


async def test_an_incomplete_search_is_told_and_narrowed_to_the_owners_files(drive, source):
    for _ in range(5):
        drive.share(drive.add())
    drive.too_many_drives = True
    drive.expire_tokens()
    assert len(await source.poll() + await source.poll()) == 5
    assert ["shared drives" in notice for notice in source.notices] == [True]
