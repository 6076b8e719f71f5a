"""What the pipeline does with cut history, bounces and authors behind a list."""

from tests.support.rig import BOSS, OPUS


async def test_cut_history_is_shown_to_the_owner_and_to_no_model(rig):
    api = rig.models()
    (rig.folder / "key").write_text("dummy-quoted-key\n")
    await rig.start(sources={"mail": {"secret": {"file": "key"}}})
    rig.publish("Agreed.", quoted="> earlier \x1b[1mdummy-quoted-key " + "x " * 20_000)
    await rig.run("2m")
    story = rig.json("why", 1)
    assert (story["text"], story["quoted"][:19]) == ("Agreed.", "> earlier [hidden] ")
    assert len(story["quoted"]) <= 20_000
    assert "> earlier [hidden]" in rig.cli("why", 1).out
    assert rig.calls(OPUS) and rig.sent
    assert "> earlier" not in f"{[call.request for call in api.calls]} {rig.sent}"


async def test_a_bounce_wakes_though_the_model_would_let_it_sleep(rig):
    rig.models()
    await rig.start()
    bounce = rig.publish("noise that matters", bounce=True)
    await rig.run("2m")
    assert (rig.verdicts(), rig.times_told(bounce)) == (["rule"], 1)


async def test_a_vip_behind_a_list_wakes_without_the_shortcut(rig):
    rig.models()
    await rig.start(rules={"vips": [BOSS]})
    needed, dull = (
        rig.publish(text, sender="team@acme.example", claimed_senders=(BOSS,), bulk=True)
        for text in ("noise that matters", "noise")
    )
    await rig.run("3m")
    assert rig.verdicts() == ["rule", "rule"]
    assert (rig.times_told(needed), rig.times_told(dull)) == (1, 0)
