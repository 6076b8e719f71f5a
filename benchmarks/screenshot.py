"""Draws docs/dashboard.png: the overview after a month of invented items, run through the real pipeline.

python -m benchmarks.screenshot
"""

import sys
from contextlib import aclosing
from datetime import timedelta
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import anyio
from playwright.async_api import async_playwright
from structlog.testing import capture_logs

from tests.fakes.messages import Says
from tests.support.programs import require
from tests.support.rig import BOSS, Rig, judge
from tests.web.site import Site
from tests.web.test_browser import FLAGS

ROOT = Path(__file__).parents[1]
KINDS = {"mail": "gmail", "slack": "slack", "github": "github"}
# The words tell the fake models what to answer. Triage lets some needed items sleep.
TEXTS = {"noise ": 88, "maybe dull ": 4, "hello ": 7, "noise that matters ": 1}


def answer(request, body):
    reply = judge(request, body)
    needed = any(verdict.get("needed") for verdict in reply["verdicts"])
    return Says(reply, 40 * len(reply["verdicts"]) + 800 * needed)


async def live_a_month(site):
    rig, random = site.rig, Random(2)
    rig.models(answer)
    (rig.folder / "memory.md").write_text("x" * 120_000)
    await site.start(
        agent={"context": "memory.md"},
        audit={"rate": None},
        rules={"ignore": ["*@shop.example"]},
        sources={name: {"kind": "scripted", "feed": name, "every": "1h"} for name in KINDS},
    )
    for hour in range(12, 29 * 24 + 19):
        for _ in range(random.randint(0, 3 if hour // 24 % 7 > 4 else 7) * (8 <= hour % 24 < 20)):
            (text,) = random.choices(list(TEXTS), list(TEXTS.values()))
            (sender,) = random.choices(("colleague@acme.example", "ads@shop.example", BOSS), (86, 13, 1))
            (feed,) = random.choices(list(KINDS), (5, 3, 2))
            thread = str(number := len(rig.feeds[feed].items))
            rig.publish((text * 300)[:1500], feed=feed, sender=sender, thread=thread)
            if number % 4:
                rig.feeds[feed].replies[thread] = rig.clock.utc() + timedelta(minutes=30)
        await rig.run("1h")
    rig.db.executemany("UPDATE sources SET kind = ? WHERE name = ?", [pair[::-1] for pair in KINDS.items()])


async def draw(folder):
    with capture_logs() as logs:
        async with aclosing(Rig(folder, logs)) as rig, aclosing(Site(rig)) as site:
            await live_a_month(site)
            async with async_playwright() as playwright:
                browser = await playwright.chromium.launch(
                    executable_path=require("chromium"), args=FLAGS.split()
                )
                page = await browser.new_page(viewport={"width": 1200, "height": 800})
                await page.goto(site.link())
                await page.screenshot(path=ROOT / "docs" / "dashboard.png", full_page=True)
                await browser.close()


if __name__ == "__main__":
    sys.path.append(str(ROOT / "tests" / "plugins"))  # registers the scripted source
    with TemporaryDirectory() as temporary:
        anyio.run(draw, Path(temporary))
