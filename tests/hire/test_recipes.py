import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

from heartbeatd.config.load import load_config
from heartbeatd.hire.brief import Brief
from heartbeatd.hire.draft import checked, composed, refuse_inventions
from heartbeatd.hire.recipes import recipes

ROOT = Path(__file__).parents[2]
NAMES = sorted(path.stem for path in ROOT.glob("examples/recipes/*.toml"))


@pytest.mark.parametrize("name", NAMES)
def test_every_recipe_joins_a_config_with_its_keys_and_comments(name, tmp_path):
    (path := tmp_path / "config.toml").write_text("# Mine.\ndaemon.listen = 8787\n")
    config, recipe = load_config(path), recipes()[name]
    draft = checked(composed(recipe, Brief("watch it"), config, "default"), config)
    refuse_inventions(draft)  # a model is shown them as examples
    draft.append_to(config)
    (keys,) = tomllib.loads(recipe)["sources"].values()
    assert tomllib.loads(path.read_text())["sources"] == {draft.source.name: keys | {"purpose": "Watch it."}}
    assert all(line in path.read_text() for line in ("# Mine.", *recipe.splitlines()) if "#" in line)


def test_a_wheel_has_the_recipes(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site := tmp_path / "site")
    code = "from heartbeatd.hire import recipes as r; print(r.__file__, *r.recipes(), sep='\\n')"
    loaded, *names = subprocess.check_output([sys.executable, "-c", code], cwd=site, text=True).splitlines()
    assert Path(loaded).is_relative_to(site) and sorted(names) == NAMES
