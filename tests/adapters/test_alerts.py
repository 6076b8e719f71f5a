"""Alerts and check-ins that are pushed to `webhook`. tests/recipes has the real Alertmanager."""

import json

import pytest

from tests.adapters.test_webhook import BEARER, hook  # noqa: F401 (a fixture)

pytestmark = pytest.mark.slow


@pytest.fixture
def ci(request):
    return request.getfixturevalue("hook")


def grafana(status="firing", start="2027-03-01T11:00:00+01:00", **more):
    alert = {
        "status": status,
        "labels": {"alertname": "Queue is long", "severity": "Critical", "queue": "mail"},
        "annotations": {"summary": "It is dull, but 900 wait"},
        "startsAt": start,
        "generatorURL": "https://grafana.example/alerting/1",
        "panelURL": "https://grafana.example/d/1",
        "values": {"B": 900},
    }
    return {"status": status, "orgId": 1, "alerts": [alert], "title": "[FIRING:1]", **more}


def kuma(status, time="2027-03-01 12:00:00.123"):
    monitor = {"id": 7, "name": "Webshop", "url": "https://shop.example", "basic_auth_pass": "dummy-pass"}
    return {"heartbeat": {"status": status, "time": time, "msg": "timed out"}, "monitor": monitor, "msg": "…"}


async def heard(ci):
    await ci.rig.run("15m")
    return [(sent.title, sent.extras.level) for sent in ci.rig.sent]


async def test_a_critical_alert_passes_an_agent_that_dismisses_it(ci):
    ci.rig.models()
    await ci.start()
    assert [await ci.new(grafana()), await ci.new("other dull"), await ci.new(grafana(title="2"))] == [
        1,
        1,
        0,
    ]
    await ci.new(grafana("resolved", "2027-03-01T11:05:00+01:00"))
    assert await heard(ci) == [("Firing: Queue is long", "high"), ("Resolved: Queue is long", "low")]
    assert "900 wait" in ci.rig.sent[0].body and ci.rig.sent[0].extras.tap == "https://grafana.example/d/1"
    assert "B: 900" in ci.stored()[0]["text"]


async def test_a_new_start_is_news_and_a_lone_resolution_is_not(ci):
    await ci.start()
    await ci.new(grafana("resolved"))
    assert await heard(ci) == []
    assert [await ci.new(grafana()), await ci.new(grafana(start="2027-03-02T00:00:00Z"))] == [1, 1]


async def test_alerts_that_the_sender_left_out_are_counted(ci):
    await ci.start(title="{queue} queue")
    await ci.new(grafana(truncatedAlerts=4))
    assert [item["subject"] for item in ci.stored()] == [
        "Firing: mail queue",
        "Alerts left out by the sender: 4",
    ]


@pytest.mark.parametrize("as_form", [False, True])
async def test_uptime_kuma(ci, as_form):
    await ci.start()
    for body in (kuma(0), kuma(1, "2027-03-01 12:09:00.000")):
        content = {"files": {"data": (None, json.dumps(body))}} if as_form else {"json": body}
        await ci.site.stranger.post("/hooks/ci", headers=BEARER, **content)
    assert await heard(ci) == [("Down: Webshop", "high"), ("Up: Webshop", "low")]
    assert "timed out" in ci.rig.sent[0].body and "dummy-pass" not in str(ci.stored())
    await ci.new({"heartbeat": None, "monitor": None, "msg": "Testing"})
    assert ci.stored()[-1]["text"] == "Testing"


async def test_a_monitor_that_is_renamed_while_down_still_gets_its_all_clear(ci):
    await ci.start()
    up = kuma(1, "2027-03-01 12:09:00.000")
    up["monitor"]["name"] = "Shop"
    await ci.new(kuma(0))
    await ci.new(up)
    assert await heard(ci) == [("Down: Webshop", "high"), ("Up: Shop", "low")]


async def test_an_alert_that_grafana_lost_sight_of_is_not_called_resolved(ci):
    await ci.start()
    ended = grafana("resolved")
    ended["alerts"][0]["annotations"]["grafana_state_reason"] = "MissingSeries"
    await ci.new(grafana())
    await ci.new(ended)
    assert (await heard(ci))[1:] == [("Ended (MissingSeries): Queue is long", "low")]


@pytest.mark.parametrize(
    ("keys", "body", "subject"),
    [
        ({"rows": "alerts[].{subject: labels.queue}"}, grafana(), "mail"),
        ({"rows": "@"}, grafana(), "Event pushed to ci"),
        ({"id": "title"}, grafana("resolved"), "Event pushed to ci"),
        ({}, {"alerts": [*grafana()["alerts"], "junk"]}, "Event pushed to ci"),
        ({}, {"alerts": [{"status": "firing", "labels": {"severity": 1}, "values": 3}]}, "Firing: alert"),
        ({}, {"heartbeat": 1, "monitor": "db", "msg": "", "subject": "Mine"}, "Mine"),
    ],
)
async def test_own_keys_win_and_odd_bodies_are_kept(ci, keys, body, subject):
    await ci.start(**keys)
    await ci.new(body)
    assert [item["subject"] for item in ci.stored()] == [subject]


@pytest.mark.parametrize("keys", [{"expect_by": "09:00"}, {"expect_every": "25h"}])
async def test_an_empty_post_is_a_check_in(ci, keys):
    await ci.start(**keys)
    for _ in range(3):
        assert await ci.new("") == 0
        await ci.rig.run("1d")
    assert (ci.rig.sent, ci.stored()) == ([], [])
    await ci.rig.run("2d")
    assert ci.rig.sent


async def test_json_is_utf_8_whatever_it_quotes(ci):
    await ci.start()
    text = "<meta charset=koi8-r> Grüße"
    await ci.new(json.dumps({"text": text}, ensure_ascii=False).encode(), Content_Type="application/json")
    assert ci.stored()[0]["text"] == text
