"""One block of every type that Slack's SDK knows. Each word that starts with "w_" must be read."""

import json
import re

import pytest
from slack_sdk.models.blocks import block_elements as e
from slack_sdk.models.blocks import blocks as b

from tests.fakes.slack import ME, OWNER

Part = e.RichTextElementParts


def rich(*parts):
    parts = [Part.Text(text=part) if isinstance(part, str) else part for part in parts]
    return b.RichTextBlock(elements=[e.RichTextSectionElement(elements=parts)])


def raw(text):
    return {"type": "raw_text", "text": text}


BUTTON = e.ButtonElement(text="w_button", action_id="hidden_id", value="hidden_value")
CARD = b.CardBlock(
    title="w_title", subtitle="w_sub", body=f"w_body {ME}", subtext="w_small", actions=[BUTTON]
)
TASK = b.TaskCardBlock(
    task_id="hidden_id",
    title="w_task",
    status="error",
    details=rich("w_details ", Part.User(user_id=OWNER)),
    output=rich("w_output"),
    sources=[e.UrlSourceElement(url="https://a.example/w_link", text="w_source")],
)
SECTION = b.SectionBlock(text=f"w_text {ME}", fields=["w_field"], accessory=BUTTON)
OPTION = {"text": {"type": "plain_text", "text": "w_option"}, "value": "hidden_value"}
BLOCKS = [
    *(SECTION, CARD, TASK, b.DividerBlock(), b.FileBlock(external_id="hidden_id")),
    b.ActionsBlock(elements=[BUTTON, e.CheckboxesElement(action_id="hidden_id", options=[OPTION])]),
    b.AlertBlock(text="w_alert", level="error"),
    b.AuthProviderBlock(value="hidden_value", name="w_name", is_connected=False, description="w_about"),
    b.CallBlock(call_id="hidden_id", call={"v1": {"name": "w_call"}}),
    b.CarouselBlock(elements=[CARD]),
    b.ContainerBlock(title="w_box", subtitle="w_under", child_blocks=[SECTION]),
    b.ContextBlock(elements=[{"type": "mrkdwn", "text": "w_context"}]),
    b.ContextActionsBlock(elements=[e.IconButtonElement(icon="trash", text="w_delete")]),
    b.DataTableBlock(caption="w_caption", rows=[[raw("w_head")], [rich("w_cell")]]),
    b.DataVisualizationBlock(
        title="w_chart", chart={"type": "pie", "segments": [{"label": "w_slice", "value": 3}]}
    ),
    b.HeaderBlock(text="w_header"),
    b.ImageBlock(alt_text="w_alt", image_url="https://a.example/hidden_image", title="w_title"),
    b.InputBlock(label="w_label", hint="w_hint", element=e.PlainTextInputElement(placeholder="hidden_tip")),
    b.LayoutBlock(label="w_layout", rows=[b.LayoutRow(items=[b.LayoutItem(block=SECTION)])]),
    b.MarkdownBlock(text="**w_markdown**"),
    b.PlanBlock(title="w_plan", tasks=[TASK]),
    rich("w_rich ", Part.Tag(text="w_tag"), Part.CanvasUserMention(user_id=OWNER)),
    b.TableBlock(rows=[[raw("w_one"), raw("w_two")]]),
    b.VideoBlock(
        title="w_video",
        alt_text="w_alt",
        description="w_about",
        author_name="w_author",
        video_url="https://a.example/hidden_video",
        thumbnail_url="https://a.example/hidden_image",
    ),
]


def test_there_is_one_of_every_type():
    assert {type(block) for block in BLOCKS} == set(b.Block.__subclasses__())


@pytest.mark.parametrize("block", BLOCKS, ids=lambda block: block.type)
async def test_its_words_and_mentions_are_read(world, slack, source, block):
    sent = json.dumps(block.to_dict())
    slack.post(world.ops, "", bot_id="B1", blocks=[json.loads(sent)])
    slack.post(world.ops, "", bot_id="B1", attachments=[{"blocks": [json.loads(sent)]}])
    items = await source.poll()
    assert len(items) == 2
    for item in items:
        assert set(re.findall(r"\b(?:w|hidden)_\w+", item.text)) == set(re.findall(r"\bw_\w+", sent))
        assert (item.to_me, item.degraded) == (OWNER in sent, "")


async def test_a_new_type_is_read_as_far_as_it_can_be_and_is_degraded(world, slack, source):
    new = {"type": "hologram", "stage": [{"says": {"type": "mrkdwn", "text": f"{ME} db1 is down"}}]}
    slack.post(world.random, "", bot_id="B1", blocks=[{"type": "container", "child_blocks": [new]}])
    (item,) = await source.poll()
    assert (item.text, item.to_me) == ("@The Owner db1 is down", True)
    assert "new type of block" in item.degraded


async def test_a_bot_that_gives_only_its_id_is_looked_up_once(world, slack, source):
    slack.bots["B1"] = "Pager"
    for bot in ("B1", "B1", "B2"):
        slack.post(world.ops, "down", user=None, bot_id=bot)
    assert [item.sender_name for item in await source.poll()] == ["Pager", "Pager", "B2"]
    assert len(slack.calls("bots.info")) == 2
