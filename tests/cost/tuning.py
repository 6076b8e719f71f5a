"""Traffic of chosen confidences, and what `tune` makes of it."""

from tests.support.rig import judge


def sure_as_told(request, body):
    """Triage lets every item sleep, with the confidence that its text starts with."""
    reply = judge(request, body)
    for item, verdict in zip(request["items"], reply["verdicts"], strict=True):
        if "confidence" in verdict:
            verdict["confidence"] = float(item["text"].split()[0])
    return reply


async def start(rig, rate=1, **tables):
    rig.models(sure_as_told)
    await rig.start(audit={"rate": rate, "wait": "10m"}, budget={"daily_usd": False}, **tables)


async def traffic(rig, clean=(), needed=(), feed="mail"):
    """Each is a list of confidences."""
    for confidences, text in ((clean, "noise"), (needed, "noise that matters")):
        for confidence in confidences:
            rig.publish(f"{confidence} {text}", feed=feed)
    await rig.run("20m")


def said(rig, *args):
    return " ".join(rig.cli("tune", *args).out.split())


def options(rig, *args):
    return {option["threshold"]: option for option in rig.json("tune", *args)["thresholds"]}
