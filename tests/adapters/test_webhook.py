import gzip
import hmac
import json
import re
import tomllib
from contextlib import aclosing
from pathlib import Path
from urllib.parse import urlencode

import anyio
import pytest

from heartbeatd.adapter import Transient
from heartbeatd.config.files import ConfigError
from tests.support.rig import BOSS
from tests.web.site import Site, words

SECRET = "It's a Secret to Everybody"
BEARER = {"Authorization": f"Bearer {SECRET}"}


class Hook:
    def __init__(self, site):
        self.site, self.rig = site, site.rig

    async def start(self, **keys):
        table = {"kind": "webhook", "secret": SECRET, "every": "1d"} | keys
        await self.site.start(sources={"ci": table, "mail": {"every": "1d"}})

    async def push(self, body, headers=BEARER, name="ci"):
        content = json.dumps(body) if isinstance(body, dict | list) else body
        return await self.site.stranger.post(f"/hooks/{name}", content=content, headers=headers)

    async def new(self, body, **headers):
        answer = await self.push(body, BEARER | {name.replace("_", "-"): v for name, v in headers.items()})
        assert answer.status_code == 202
        return answer.json()["new"]

    def status(self):
        return next(source for source in self.rig.json("status")["sources"] if source["name"] == "ci")

    def stored(self):
        return [self.rig.json("why", item["id"]) for item in self.rig.json("items")][::-1]


@pytest.fixture
async def hook(rig):
    async with aclosing(Site(rig)) as site:
        yield Hook(site)
    assert not rig.logged("internal_error")


def signed(body, secret=SECRET):
    return hmac.new(secret.encode(), body.encode(), "sha256").hexdigest()


async def test_a_push_is_stored_before_the_answer_and_delivered(hook):
    await hook.start()
    row = {
        "subject": "Red build",
        "text": "main fails",
        "from": BOSS,
        "url": "https://ci.example/1",
        "job": 7,
    }
    assert await hook.new(row) == 1
    (item,) = hook.stored()
    assert (item["sender"], item["url"], item["text"]) == (BOSS, row["url"], "main fails\n\njob: 7")
    await hook.rig.run("1s")
    assert "Red build" in hook.rig.sent[0].text


async def test_githubs_published_vector_and_linears_signature_pass(hook):
    await hook.start()
    vector = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    assert (await hook.push("Hello, World!", {"X-Hub-Signature-256": vector})).status_code == 202
    assert (await hook.push('{"a": 1}', {"linear-signature": signed('{"a": 1}')})).status_code == 202
    assert [item["text"] for item in hook.stored()] == ["Hello, World!", "a: 1"]


async def test_anything_else_is_refused_alike(hook):
    await hook.start()
    wrong = [
        {},
        {"Authorization": SECRET},
        {"Authorization": f"Bearer {SECRET[:-1]}"},
        {"Authorization": "Bearer é".encode()},
        {"Authorization": f"Bearer {hook.site.link().rpartition('=')[2]}"},
        {"X-Hub-Signature-256": f"sha256={signed('other body')}"},
        {"Linear-Signature": signed("body", "other secret")},
    ]
    answers = [await hook.push("body", headers) for headers in wrong]
    answers += [await hook.push("body", name=name) for name in ("mail", "nothing")]
    assert len({answer.text for answer in answers}) == 1
    assert ({answer.status_code for answer in answers}, hook.stored()) == ({401}, [])


async def test_wrong_secrets_do_not_shut_out_the_sender(hook):
    await hook.start()
    assert [(await hook.push("x", {})).status_code for _ in range(31)][-2:] == [401, 429]
    assert await hook.new("news") == 1


async def test_a_repeat_is_known_by_its_id_for_good(hook):
    await hook.start(rows="events", id="id")
    assert await hook.new({"events": [{"id": 0}, {"id": 1}]}) == 2
    await hook.rig.run("40d")
    await hook.rig.reload(sources={"ci": {"secret": SECRET + " "}})
    assert await hook.new({"events": [{"id": 1, "try": 2}, {"id": 2}]}, X_GitHub_Delivery="new") == 1


@pytest.mark.parametrize("header", ["Idempotency_Key", "X_GitHub_Delivery", "Linear_Delivery"])
async def test_a_repeat_is_known_by_its_delivery(hook, header):
    await hook.start()
    assert [await hook.new("red", **{header: name}) for name in "ab"] == [1, 1]
    await hook.rig.run("2d")
    assert await hook.new("red", **{header: "a"}) == 0


async def test_the_same_words_are_a_repeat_for_an_hour_and_news_the_next_day(hook):
    await hook.start()
    await hook.rig.run("59m")
    assert await hook.new({"text": "backup failed", "host": "a"}) == 1
    await hook.rig.run("59m")
    assert await hook.new({"host": "a", "text": "backup failed"}) == 0
    await hook.rig.run("1d")
    assert await hook.new({"text": "backup failed", "host": "a"}) == 1


async def test_a_title_is_filled_from_each_push_and_an_unknown_field_loses_nothing(hook):
    await hook.start(title="{host} is down")
    for row in ({"host": "db1"}, {"hots": "db2"}):
        await hook.new(row)
        await hook.rig.run("2m")
    first, second = hook.rig.sent
    assert first.title == "db1 is down"
    assert "db2" in second.title and '`title` names "host"' in second.body


async def test_the_same_words_are_news_after_another_push(hook):
    await hook.start()
    pushes = ("db DOWN", "db DOWN", "db UP", "db DOWN")
    assert [await hook.new(text) for text in pushes] == [1, 0, 1, 1]
    assert await hook.new([{"text": text} for text in pushes]) == 3


async def test_a_repeat_is_known_across_a_restart(rig):
    counts = []
    for text in ("db DOWN", "db DOWN", "db UP", "db DOWN"):
        async with aclosing(Site(rig)) as site:
            await (hook := Hook(site)).start()
            counts.append(await hook.new(text))
    assert counts == [1, 0, 1, 1]


@pytest.mark.parametrize("media_type", ["application/x-ndjson", "application/jsonl; charset=utf-8"])
async def test_json_lines_are_rows(hook, media_type):
    await hook.start(rows="[].{text: message}")
    await hook.new('{"message": "a"}\r\n\r\n{"message": "b"}\n{"cut', Content_Type=media_type)
    await hook.new('{"message": "c"}\n', Content_Type=media_type)
    assert [item["text"] for item in hook.stored()] == ["a", "b", '{"cut', "c"]


@pytest.mark.parametrize(
    ("body", "says"), [('{"text": ', "malformed"), ("x" * 3 * 2**20, "over 2 MiB")], ids=["cut", "large"]
)
async def test_a_refusal_fails_the_source_until_a_push_is_taken(hook, body, says):
    await hook.start(every="1m")
    await hook.push(body)
    await hook.rig.reload()
    await hook.rig.run("1h")
    assert (hook.status()["health"], says in hook.status()["detail"]) == ("failing", True)
    await hook.new([])
    await hook.rig.run("5s")
    assert hook.status()["health"] == "ok"
    assert [run["decision"] for run in hook.rig.json("journal", "ci")] == ["recovered", "error"]
    assert [sent.title.partition("ci ")[2] for sent in hook.rig.sent] == ["is failing", "has recovered"]


async def test_wrong_secrets_are_noted_seldom_and_leave_health_alone(hook):
    await hook.start()
    for _ in range(3):
        for _ in range(10):
            await hook.push("x", {"Authorization": "Bearer dummy-wrong"})
        await hook.rig.run("1h")
    (run,) = hook.rig.json("journal", "ci")
    assert (run["decision"], run["polls"], len(hook.rig.logged("push_refused"))) == ("refused", 3, 3)
    assert (await hook.site.stranger.get("/healthz")).status_code == 200
    async with aclosing(Site(hook.rig)) as site:
        await (restarted := Hook(site)).start()
        await restarted.push("x", {})
        await hook.rig.run("1m")
    assert [sent.title for sent in hook.rig.sent] == ["heartbeatd: source ci needs a look"]


async def test_it_shows_its_last_push_and_counts_no_polls(hook):
    await hook.start(every="1m", expect_every="1h")
    assert "no push yet" in hook.rig.cli("status").out
    await hook.new("news")
    await hook.rig.run("10m")
    assert "push 10m ago" in hook.rig.cli("status").out
    page = words(await hook.site.owner.get("/sources/ci"))
    assert ("last push 10m ago" in page, "next poll" in page) == (True, False)
    assert "last_push_timestamp_seconds{" in (await hook.site.owner.get("/metrics")).text
    assert hook.rig.json("report", "--source", "ci")["polls"] == 0
    await hook.rig.run("1h")
    assert hook.status()["health"] == "silent"


async def test_a_burst_of_pushes_makes_few_polls_and_the_last_is_not_forgotten(hook):
    await hook.site.start(sources={"mail": {"secret": SECRET, "every": "1h"}})
    feed = hook.rig.feeds["mail"]
    feed.polls.clear()
    for _ in range(30):
        hook.rig.publish()
        await hook.push("", name="mail")
        await hook.rig.pipeline.scheduler.skip_to(hook.rig.clock.now() + 0.1)
    assert len(feed.polls) == 1
    await hook.rig.run("1m")
    assert (len(feed.polls), len(hook.rig.json("items"))) == (2, 30)


async def test_a_push_waits_out_the_backoff(hook):
    await hook.site.start(sources={"mail": {"secret": SECRET, "every": "1h"}})
    feed = hook.rig.feeds["mail"]
    feed.polls.clear()
    feed.faults.append(Transient("it is away"))
    for _ in range(5):
        await hook.push("", name="mail")
        await hook.rig.run("10s")
    assert len(feed.polls) == 1
    await hook.rig.run("1m")
    assert len(feed.polls) == 2


async def test_repeats_at_the_same_moment_make_one_item(hook):
    await hook.start()
    async with anyio.create_task_group() as tasks:
        for _ in range(10):
            tasks.start_soon(hook.new, "news")
    assert len(hook.stored()) == 1


@pytest.mark.parametrize(
    ("keys", "body", "texts"),
    [
        ({}, "[ALERT] disk full\r\n", ["[ALERT] disk full"]),
        ({}, '\ufeff{"text": "café"}', ["café"]),
        ({}, '{"text": "half \\ud800"}', ["half ?"]),
        ({}, urlencode({"payload": '{"text": "a & b"}'}), ["a & b"]),
        ({}, [], []),
        ({"id": "id"}, [{"text": "no id"}, 7, {"id": 1}], ["no id", "7", "id: 1"]),
        ({"rows": "events"}, {"zen": "ping"}, ["zen: ping"]),
        ({"rows": "[@][?acton == 'opened']"}, {"action": "opened"}, ["action: opened"]),
        ({"rows": "events || `[]`"}, {"zen": "ping"}, []),
    ],
)
async def test_what_can_be_kept_is(hook, keys, body, texts):
    await hook.start(**keys)
    await hook.new(body)
    assert [(item["subject"], item["text"]) for item in hook.stored()] == [
        ("Event pushed to ci", text) for text in texts
    ]


@pytest.mark.parametrize(
    ("body", "status", "says"),
    [
        ("", 400, "empty"),
        ('{"text": "private', 400, "malformed or cut-off"),
        (gzip.compress(b"private"), 400, "not text"),
        ('{"a":' * 5000 + "1" + "}" * 5000, 400, "nested"),
        (list(range(10_001)), 400, "over 10,000 rows"),
        ("x" * (2 * 2**20 + 1), 413, "over 2 MiB"),
    ],
    ids=["empty", "cut", "gzip", "deep", "rows", "large"],
)
async def test_a_bad_body_is_refused_with_its_cause(hook, logs, body, status, says):
    await hook.start()
    answer = await hook.push(body)
    assert (answer.status_code, hook.stored()) == (status, [])
    assert says in answer.text
    assert "private" not in str(logs)


async def test_a_body_of_unstated_length_is_capped_too(hook):
    async def chunks():
        for _ in range(33):
            yield b"x" * 2**16

    await hook.start()
    assert (await hook.push(chunks())).status_code == 413


async def test_a_push_that_cannot_be_kept_is_not_accepted(hook):
    await hook.start(paused="moving house")
    assert (await hook.push("news")).status_code == 503
    await hook.rig.reload(sources={"ci": {"paused": False}, "mail": {"every": "1m"}})
    hook.rig.db.execute("PRAGMA query_only = ON")
    assert [(await hook.push("news")).status_code for _ in range(2)] == [503, 503]
    hook.rig.db.execute("PRAGMA query_only = OFF")
    await hook.rig.run("2m")
    assert await hook.new("news") == 1


async def test_a_missing_secret_file_is_logged_and_picked_up_once_mended(hook):
    await hook.start(secret={"file": "hook.txt"})
    assert hook.status()["health"] == "failing"
    assert (await hook.push("news")).status_code == 503
    assert "hook.txt" in hook.rig.logged("push_refused")[0]["why"]
    (hook.rig.folder / "hook.txt").write_text(f"{SECRET}\r\n")
    assert await hook.new("news") == 1


async def test_on_a_polled_source_a_push_only_triggers_a_poll(hook):
    await hook.site.start(sources={"mail": {"secret": SECRET, "every": "1h"}})
    hook.rig.publish("fetched")
    assert (await hook.push({"text": "pushed"}, name="mail")).status_code == 202
    await hook.rig.run("1s")
    assert [item["text"] for item in hook.stored()] == ["fetched"]


async def test_it_needs_a_secret_and_a_port(rig):
    with pytest.raises(ConfigError, match=r"(?s)sources\.ci.*need a secret.*need a port"):
        rig.write_config(sources={"ci": {"kind": "webhook"}})


async def test_the_documented_recipe_for_github_shapes_an_issue(hook):
    page = (Path(__file__).parents[2] / "docs/sources/webhook.md").read_text()
    (recipe,) = [block for block in re.findall(r"```toml\n(.*?)```", page, re.DOTALL) if "issue." in block]
    await hook.start(rows=tomllib.loads(recipe)["sources"]["issues"]["rows"])
    issue = {"title": "It crashes", "body": "On start", "html_url": "https://github.example/i/1"}
    assert await hook.new({"action": "opened", "issue": issue, "sender": {"login": "octocat"}}) == 1
    assert await hook.new({"zen": "ping"}) == 0
    (item,) = hook.stored()
    assert (item["subject"], item["sender"], item["url"]) == (
        "It crashes",
        "github:octocat",
        issue["html_url"],
    )


@pytest.mark.parametrize(
    ("body", "content_type", "text"),
    [
        (
            "text=Gate+left%0Aopen&z=1&z=2",
            "application/x-www-form-urlencoded",
            'Gate left\nopen\n\nz: ["1", "2"]',
        ),
        ("text=T%FCr+offen", "application/x-www-form-urlencoded; charset=iso-8859-1", "Tür offen"),
        ("disk is at 95%25 + rising", "application/x-www-form-urlencoded", "disk is at 95%25 + rising"),
        (
            '--b\r\nContent-Disposition: form-data; name="text"\r\n\r\nTür offen\r\n--b--\r\n',
            "multipart/form-data; boundary=b",
            "Tür offen",
        ),
        ({"Message": json.dumps({"why": "a\noutage"})}, "text/plain", 'Message: {"why": "a\noutage"}'),
    ],
)
async def test_forms_and_nested_values_are_decoded(hook, body, content_type, text):
    await hook.start()
    assert await hook.new(body, Content_Type=content_type) == 1
    assert hook.stored()[0]["text"] == text


async def test_pushes_that_differ_only_in_unreadable_bytes_are_not_duplicates(hook):
    await hook.start()
    for body in (b"door \xe4 open", b"door \xf6 open"):
        assert await hook.new(body, Content_Type="text/plain; charset=utf-8") == 1


@pytest.mark.parametrize("keys", [{}, {"title": "From the CI"}])
async def test_noise_on_a_row_with_no_subject_of_its_own_spares_its_senders_other_news(hook, keys):
    await hook.start(**keys)
    for number, text in enumerate(["build 1 passed", "build 2 passed", "the site is down"]):
        await hook.new({"from": "ci@acme.example", "text": text})
        await hook.rig.run("10m")
        if not number:
            hook.rig.cli("feedback", 1, "noise")
    assert hook.rig.verdicts() == ["triage", "sleep", "triage"]
