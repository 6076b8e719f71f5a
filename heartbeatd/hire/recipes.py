"""Loads the example sources in examples/recipes/. The first line of each describes it."""

import re
from collections import Counter
from functools import cache
from pathlib import Path

from heartbeatd.hire.brief import Brief

_HERE = Path(__file__).parent
_FILLER = (
    "a about after an and any are as at be by for from has have i if in is it its let me my new no not of "
    "on one or our over past so still tell than that the their this to two was we when with you your"
)


@cache
def recipes() -> dict[str, str]:
    """Load the recipes. A wheel has them beside this file, and a checkout has them under examples/."""
    folder = _HERE / "shipped" if (_HERE / "shipped").is_dir() else _HERE.parents[1] / "examples/recipes"
    return {path.stem: path.read_text("utf-8") for path in sorted(folder.glob("*.toml"))}


def headline(name: str) -> str:
    return recipes()[name].partition("\n")[0].lstrip("# ")


def nearest(brief: Brief) -> str | None:
    """Match recipes by shared words. A word counts double in a name, and less if it is common."""
    asked = _stems(f"{brief.sentence} {brief.data}")
    shared = {name: asked & _stems(f"{name} {headline(name)}") for name in recipes()}
    spread = Counter(stem for stems in shared.values() for stem in stems)
    scores = {
        name: sum((1 + (stem in _stems(name))) / spread[stem] for stem in stems)
        for name, stems in shared.items()
        if stems
    }
    return max(scores, key=scores.__getitem__, default=None)


def _stems(text: str) -> set[str]:
    words = set(re.findall(r"[^\W\d_]+", text.casefold())) - set(_FILLER.split())
    return {re.sub(r"(?<=...)(ing|ed|es|e|s)$", "", word)[:6] for word in words}
