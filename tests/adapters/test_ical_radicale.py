"""The `ical` source against a real CalDAV server, through the daemon's pipeline."""

import subprocess
import sys
from datetime import timedelta

import httpx
import pytest

from tests.fakes.ical import calendar, event, when
from tests.support.rig import MONDAY_NOON
from tests.web.site import free_port

START, DAY = MONDAY_NOON + timedelta(hours=2), timedelta(days=1)
PASSWORD = "dummy-pässword"


@pytest.fixture
def radicale(tmp_path):
    (users := tmp_path / "users").write_text(f"owner:{PASSWORD}\n", "utf-8")
    host = f"127.0.0.1:{free_port()}"
    command = [
        *(
            sys.executable,
            "-m",
            "radicale",
            "--config",
            "",
            "--server-hosts",
            host,
            "--logging-level",
            "info",
        ),
        *("--auth-type", "htpasswd", "--auth-htpasswd-filename", users, "--auth-delay", "0"),
        *("--auth-htpasswd-encryption", "plain", "--storage-filesystem-folder", tmp_path / "collections"),
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert any("server ready" in line for line in server.stderr)
            with httpx.Client(base_url=f"http://{host}/owner/work/", auth=("owner", PASSWORD)) as client:
                client.request("MKCALENDAR", "").raise_for_status()
                yield client
        finally:
            server.kill()


async def test_changes_and_a_reminder_reach_the_phone(rig, radicale):
    def put(*lines, stamp="20270101T000000Z"):
        series = event("standup", "Standup", START, "RRULE:FREQ=DAILY", *lines, stamp=stamp)
        radicale.put("standup.ics", content=calendar(series)).raise_for_status()

    async def told(duration="15m"):
        rig.sent.clear()
        await rig.run(duration)
        return "\n".join(sent.text for sent in rig.sent)

    table = {"kind": "ical", "url": str(radicale.base_url), "user": "owner", "remind_before": "10m"}
    await rig.start(sources={"mail": None, "work": table | {"password": "dummy-wrong"}})
    await rig.run("1m")
    assert "401 Unauthorized; check `url`, and `user` and `password`" in rig.sent[0].text
    await rig.reload(sources={"work": {"password": PASSWORD}})
    await told()
    put()
    assert "New series: Standup" in await told()
    put(stamp="20270301T120000Z")
    assert await told() == ""
    put(f"EXDATE{when(START + DAY)}")
    assert "Cancelled event: Standup" in await told("40m")
    assert (await told("30m")).count("Starting soon: Standup") == 1
    radicale.delete("standup.ics").raise_for_status()
    assert "Cancelled series: Standup" in await told()
