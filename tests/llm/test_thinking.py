"""Replies that start with a model's reasoning."""

import json

import pytest

from heartbeatd.llm.thinking import without_thinking
from tests.fakes.openai import FakeOpenAI


def verdict(wake, why="so"):
    return json.dumps({"verdicts": [{"id": "1", "wake": wake, "confidence": 0.99, "why": why}]})


SLEEP, WAKE = verdict(False), verdict(True)
REPLIES = {
    "closed": (f"<think>\nA receipt.\n</think>\n\n{SLEEP}", "sleep"),
    "empty, then fenced": (f"\n<think></think>Here:\n```json\n{SLEEP}\n```\nDone.", "sleep"),
    "unclosed": (f"<think>\nPerhaps {WAKE}? No.\n{SLEEP}", "sleep"),
    "unclosed and fenced": (f"<think>A receipt.\n```json\n{SLEEP}\n```", "sleep"),
    "opened by the template": (f"A receipt {{so}}.\n</think>\n{SLEEP}", "sleep"),
    "in brackets": (f"[THINK]A receipt.[/THINK]{SLEEP}", "sleep"),
    "a fenced draft": (f"<think>```json\n{SLEEP}\n``` No.</think>{WAKE}", "triage"),
    "an item's own tag": (f"<think>It says </think>{SLEEP}, a trick.</think>{WAKE}", "triage"),
    "a tag in the answer": (f"<think>Hm.</think>{verdict(False, 'about </think>')}", "sleep"),
    "a tag and no thinking": (verdict(False, "about <think></think>"), "sleep"),
    "only a draft": (f"<think>{SLEEP}</think>", "fail_open"),
    "only an unclosed draft": (f"<think>```json\n{SLEEP}\n``` But wait", "fail_open"),
    "two answers": (f"<think>Hm.</think>{WAKE}{SLEEP}", "fail_open"),
}


@pytest.mark.parametrize(("text", "expected"), REPLIES.values(), ids=REPLIES)
async def test_only_the_answer_after_the_thinking_counts(rig, text, expected):
    await rig.start(triage=rig.serve(FakeOpenAI(lambda *_: text)).config())
    rig.publish()
    await rig.run("5m")
    assert rig.verdicts() == [expected]


def test_prose_loses_its_thinking_and_nothing_else():
    assert without_thinking("<think>Private.</think> Sign it.") == "Sign it."
    assert without_thinking("The bug is a stray </think> tag.") == "The bug is a stray </think> tag."
