"""Loads the example sources in examples/recipes/. The first line of each describes it."""

from functools import cache
from pathlib import Path

_HERE = Path(__file__).parent


@cache
def recipes() -> dict[str, str]:
    """Load the recipes. A wheel has them beside this file, and a checkout has them under examples/."""
    folder = _HERE / "shipped" if (_HERE / "shipped").is_dir() else _HERE.parents[1] / "examples/recipes"
    return {path.stem: path.read_text("utf-8") for path in sorted(folder.glob("*.toml"))}


def headline(name: str) -> str:
    return recipes()[name].partition("\n")[0].lstrip("# ")
