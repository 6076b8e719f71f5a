"""Prints the result of a trial."""

import time
from collections.abc import Iterator

from heartbeatd.base.text import counted, cut, relative, span
from heartbeatd.cli.output import wrapped
from heartbeatd.trial.gather import Judged, Run, Trial
from heartbeatd.trial.unstable import Unstable

_OUTCOMES = {"rule": "wakes", "triage": "wakes", "sleep": "sleeps", "ignore": "ignored", None: "to triage"}
_MAX_LINES = 12
_SAMPLE_LINES = 2


def describe(trial: Trial, pause: float, recent: float) -> str:
    return "\n".join(_lines(trial, pause, recent))


def _lines(trial: Trial, pause: float, recent: float) -> Iterator[str]:
    yield wrapped(f"Tried {trial.source} ({trial.kind}). Nothing was stored or sent.")
    if trial.paused:
        yield wrapped(f"It is paused, so the daemon does not poll it: {trial.paused}")
    for first, run in zip((True, False), trial.runs, strict=False):
        heading = "First run" if first else f"Second run, {span(pause)} later"
        quiet = "a baseline, with no item" if first and not run.reading else "quiet"
        yield f"\n{heading}: {_count(run) if run.count else quiet}"
        yield from _gate(run, in_full=first or run.reading != trial.runs[0].reading)
        for item in run.items:
            yield from _item(item, 0 if trial.unstable and not first else _MAX_LINES)
        if first and trial.content is not None and not run.items:
            yield "  It compares this:" if trial.content else "  The content is empty."
            yield from _excerpt(trial.content, _MAX_LINES)
    if trial.unstable:
        yield from _unstable(trial.unstable)
    if sample := trial.sample:
        found = _count(sample) if sample.count else "none"
        yield f"\nA sample from before the baseline, reaching {span(recent)} back: {found}"
        for item in sample.items:
            yield from _item(item, _SAMPLE_LINES)


def _count(run: Run) -> str:
    shown = f", of which {len(run.items)} are shown" if run.count > len(run.items) else ""
    return f"{'at least ' if run.more else ''}{counted(run.count, 'item')}{shown}"


def _gate(run: Run, *, in_full: bool) -> Iterator[str]:
    if reading := run.reading:
        numbers = ", ".join(f"{name} {value:,.12g}" for name, value in reading.numbers.items())
        yield wrapped(f"Gate: {reading.decision} ({numbers})", 2)
        if in_full and (idle := int(reading.numbers.get("severe_only", 0))):
            yield wrapped(
                f"`severe` matches {counted(idle, 'row')} that `where` does not. Such rows never fire; "
                "widen `where` if they should.",
                2,
            )
        if in_full and not run.items and (rows := reading.nearest or reading.detail):
            yield "  The nearest rows:"
            yield from _excerpt(rows, _MAX_LINES)
    if run.notice:
        yield wrapped(run.notice, 2)


def _item(item: Judged, most_lines: int) -> Iterator[str]:
    age = relative(item.at, time.time()) if item.at else ""
    about = [item.sender and f"from {item.sender}", age, item.degraded]
    yield "  - " + wrapped(", ".join(filter(None, [item.subject or "(no subject)", *about])), 4).lstrip()
    yield wrapped(f"{_OUTCOMES[item.verdict]}: {item.why}", 4)
    if most_lines:
        yield from _excerpt(item.text, most_lines, width=74 if most_lines == _SAMPLE_LINES else 300)


def _unstable(unstable: Unstable) -> Iterator[str]:
    yield f"\nThe two runs differ: {unstable.summary}"
    yield from _excerpt("\n".join(unstable.lines), 2 * _MAX_LINES)
    yield ""
    if not unstable.toml:
        yield wrapped("No narrow `volatile` pattern hides this. If it is not news, pick less of the content.")
        return
    yield wrapped("If that is not news, set this in the source. With it, the runs are equal:")
    yield f"\n{unstable.toml}"
    if unstable.also_hides:
        yield "\n" + wrapped(
            f"It also hides part of {counted(unstable.also_hides, 'line')} that did not differ."
        )


def _excerpt(text: str, most_lines: int, width: int = 300) -> Iterator[str]:
    """Indent an excerpt behind a bar, so that its lines cannot be mistaken for our output."""
    lines = list(filter(str.strip, text.splitlines()))
    yield from (f"    | {cut(line, width)}" for line in lines[:most_lines])
    if lines[most_lines:]:
        yield "    | …"
