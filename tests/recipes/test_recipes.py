"""Each recipe, run by the real pipeline, with only its address or programs pointed at fakes."""

import os
import tomllib
from contextlib import aclosing
from datetime import UTC, datetime

import anyio
import pytest

from tests.fakes import crm, linear
from tests.fakes.web import FakeWeb
from tests.recipes.tables import RECIPES, recipe
from tests.support.alertmanager import alertmanager
from tests.web.site import Site
from tests.worlds.sql import execute


async def start(rig, name, origin=None):
    await rig.start(sources={"mail": None, name: recipe(name, origin)})


def told(rig):
    assert not rig.logged("source_failing")
    texts = [sent.text for sent in rig.sent]
    rig.sent.clear()
    return texts


@pytest.mark.parametrize("file", sorted(RECIPES.glob("*.toml")), ids=lambda file: file.stem)
def test_a_recipe_is_one_source_and_opens_with_a_sentence(file):
    first, *_ = file.read_text().splitlines()
    assert first.startswith("# ") and first.endswith(".")
    assert len(tomllib.loads(file.read_text())["sources"]) == 1


async def test_overdue_invoices(rig):
    api, db = rig.models(), rig.folder / "billing.db"
    execute(db, "CREATE TABLE invoices (number, customer, amount, due, paid_at)")
    invoices = [("A-1", "-45 days", None), ("A-2", "-10 days", None), ("A-3", "-60 days", "2020-01-01")]
    execute(db, "INSERT INTO invoices VALUES (?, 'Acme', 99.5, date('now', ?), ?)", invoices)
    await start(rig, "overdue-invoices")
    await rig.run("6d")
    (text,) = told(rig)
    assert ["A-1" in text, "A-2" in text, "A-3" in text] == [True, False, False]
    await rig.run("2d")
    assert len(told(rig)) == 1
    execute(db, "UPDATE invoices SET paid_at = date('now')")
    await rig.run("8d")
    (text,) = told(rig)
    assert "overdue-invoices is clear again" in text and api.requests == []


async def test_traffic_drop(rig):
    db = rig.folder / "analytics.db"

    def week(page, before, lately):
        execute(db, "DELETE FROM daily_clicks WHERE page = ?", [(page,)])
        days = [(page, f"-{ago} days", lately if ago <= 7 else before) for ago in (3, 10)]
        execute(db, "INSERT INTO daily_clicks VALUES (?, date('now', ?), ?)", days)

    execute(db, "CREATE TABLE daily_clicks (page, day, clicks)")
    for page, before, lately in [("/small", 4, 1), ("/docs", 900, 880), ("/pricing", 700, 490)]:
        week(page, before, lately)
    await start(rig, "traffic-drop")
    await rig.run("1d")
    assert told(rig) == []
    week("/docs", 900, 600)
    await rig.run("3d")
    (text,) = told(rig)
    assert "\n/docs: base 900, now 600" in text
    assert ["/pricing" in text, "/small" in text] == [True, False]
    await rig.stop()
    assert [run["decision"] for run in rig.json("journal", "traffic-drop")] == [
        "standing",
        "tripped",
        "too few",
    ]


async def test_release_watcher(rig):
    def release(id, **flags):
        fields = {"tag_name": f"1.{id}", "body": "Notes", "html_url": f"https://git.example/{id}"}
        return {"id": id, "draft": False, "prerelease": False} | fields | flags

    api, web = rig.models(), rig.serve(FakeWeb())
    web.serve([release(1)])
    await start(rig, "release-watcher", web.url)
    web.serve([release(3, prerelease=True), release(2), release(1)])
    await rig.run("3h")
    (text,) = told(rig)
    assert "Released: 1.2" in text and "https://git.example/2" in text
    assert ["1.1" in text, "1.3" in text, api.requests] == [False, False, []]


async def test_homelab_health(rig, monkeypatch):
    programs = rig.folder / "bin"

    def stand_in(name, script):
        programs.mkdir(exist_ok=True)
        (programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (programs / name).chmod(0o755)

    async def disk_at(percent):
        stand_in(
            "df",
            f"echo Filesystem 1024-blocks Used Available Capacity Mounted on\necho sda 9 8 1 {percent}% /srv",
        )
        await rig.run("11m")
        return told(rig)

    monkeypatch.setenv("PATH", f"{programs}{os.pathsep}{os.environ['PATH']}")
    stand_in("systemctl", "true")
    stand_in("df", "true")
    await start(rig, "homelab-health")
    assert await disk_at(9) == []
    assert "/srv is 93% full" in "".join(await disk_at(93))
    assert await disk_at(94) == []
    assert "/srv is 100% full" in "".join(await disk_at(100))
    stand_in("systemctl", "echo backup.service loaded failed failed Nightly backup")
    assert "backup.service" in "".join(await disk_at(50))
    stand_in("df", "exit 1")
    await rig.run("6m")
    assert rig.logged("source_failing")


async def test_linear(rig, monkeypatch):
    monkeypatch.setenv("LINEAR_API_KEY", linear.KEY)
    api = rig.serve(linear.FakeLinear(rig.clock.utc))
    api.save(1, "Old news")
    await start(rig, "linear", api.url)
    for number in range(2, 7):
        api.save(number, "Fix the login")
    await rig.run("20m")
    text = "".join(told(rig))
    assert [f"ENG-{number} " in text for number in range(1, 7)] == [False] + [True] * 5
    api.save(1, "Old news", state="Done")
    await rig.run("20m")
    (text,) = told(rig)
    assert "state Done" in text and "https://linear.example/issue/ENG-1" in text


async def test_crm(rig, monkeypatch):
    monkeypatch.setenv("CRM_TOKEN", crm.TOKEN)
    api = rig.serve(crm.FakeCrm(rig.clock.utc))
    api.save(1)
    await start(rig, "crm", api.url)
    for id in range(2, 7):
        api.save(id, "won")
    await rig.run("1h")
    text = "".join(told(rig))
    assert [f"Deal {id:03}" in text for id in range(1, 7)] == [False] + [True] * 5
    assert "status won" in text


async def test_site_check(rig):
    web = rig.serve(FakeWeb())
    web.serve("<button>Add to basket</button>", "text/html")
    await start(rig, "site-check", web.url)
    await rig.run("10m")
    assert told(rig) == []
    web.serve("Database error", "text/html")
    await rig.run("5h")
    down, again = told(rig)
    assert down.startswith("site-check is down") and 'without "Add to basket"' in down
    assert again.startswith("site-check is still down")


async def test_backup_check_in(rig, monkeypatch):
    monkeypatch.setenv("BACKUP_HOOK_SECRET", "dummy-secret")
    async with aclosing(Site(rig)) as site:
        await site.start(sources={"mail": None, "backup-check-in": recipe("backup-check-in")})
        answer = await site.stranger.post(
            "/hooks/backup-check-in", headers={"Authorization": "Bearer dummy-secret"}
        )
        await rig.run("1d")
        assert (answer.status_code, told(rig)) == (202, [])
        await rig.run("1d")
    (text,) = told(rig)
    assert text.startswith("backup-check-in: nothing came by Wed 3 Mar 09:00\nThe last came Mon 1 Mar 12:00.")


async def test_alertmanager(rig, monkeypatch, tmp_path):
    """The real program, with the recipe's receiver. It repeats itself, and sends each alert in two groups."""
    monkeypatch.setenv("ALERT_HOOK_SECRET", "dummy-secret")
    (tmp_path / "secret").write_text("dummy-secret")
    lines = (RECIPES / "alertmanager.toml").read_text().splitlines()
    receivers = "\n".join(line[4:] for line in lines if line.startswith("#   "))
    route = """
route:
  receiver: heartbeatd
  group_wait: 0s
  group_interval: 100ms
  repeat_interval: 200ms
  routes: [{group_by: [alertname], continue: true}, {group_by: [instance]}]
"""

    def alert(instance, severity, **times):
        return {
            "labels": {"alertname": "DiskFull", "instance": instance, "severity": severity},
            "annotations": {"summary": f"Only 2 % is free on {instance} ✗"},
            "generatorURL": f"https://prometheus.example/{instance}",
            "startsAt": "2020-01-01T00:00:00Z",
            **times,
        }

    async def after(*alerts):
        """Post alerts, let the program push many times, and return what the owner heard."""
        (await client.post("/api/v2/alerts", json=alerts)).raise_for_status()
        enough = len(rig.logged("pushed")) + 10
        with anyio.fail_after(60):
            while len(rig.logged("pushed")) < enough:  # noqa: ASYNC110 (the log has no event to wait on)
                await anyio.sleep(0.05)
        await rig.run("15m")
        heard = [(sent.title, sent.extras.level, sent.body) for sent in rig.sent]
        rig.sent.clear()
        return heard

    async with aclosing(Site(rig)) as site:
        await site.start(sources={"mail": None, "alertmanager": recipe("alertmanager")})
        receivers = receivers.replace("http://127.0.0.1:8787", site.url)
        config = receivers.replace("/etc/alertmanager/heartbeatd-secret", str(tmp_path / "secret")) + route
        async with alertmanager(tmp_path, config) as client:
            ((title, level, body),) = await after(alert("nas", "warning"))
            assert (title, level) == ("Firing: DiskFull on nas", "normal")
            assert "Only 2 % is free on nas ✗" in body and "https://prometheus.example/nas" in body
            ((*heard, _),) = await after(alert("db", "critical"))
            assert heard == ["Firing: DiskFull on db", "high"]
            ((*heard, _),) = await after(alert("db", "critical", endsAt=datetime.now(UTC).isoformat()))
            assert heard == ["Resolved: DiskFull on db", "low"]
            ((*heard, _),) = await after(alert("db", "critical"))  # with the same start
            assert heard == ["Firing: DiskFull on db", "high"]
    assert not rig.logged("push_refused")
