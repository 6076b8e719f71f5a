"""The source table of each recipe in examples/recipes."""

import tomllib
from pathlib import Path

RECIPES = Path(__file__).parents[2] / "examples" / "recipes"


def recipe(name, origin=None):
    table = tomllib.loads((RECIPES / f"{name}.toml").read_text())["sources"][name]
    if origin:
        table["url"] = "/".join([origin, *table["url"].split("/")[3:]])
    return table
