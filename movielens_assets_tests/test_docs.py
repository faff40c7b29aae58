"""The Python in the README, the docs and the examples runs as written."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from movielens_assets_tests.building import build_plain, run_command

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]


def python_of(path):
    """A page's blocks, in order, are one program."""
    text = path.read_text(encoding="utf-8")
    return text if path.suffix == ".py" else "\n".join(re.findall(r"(?ms)^```python\n(.*?)^```", text))


PATHS = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), *sorted(ROOT.glob("examples/*.py"))]


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """What the shell commands around the examples have made."""
    for extra in ("torch", "d3rlpy", "minari"):
        pytest.importorskip(extra, reason="needs every extra")
    folder = tmp_path_factory.mktemp("scene")
    demo, trial = (folder / "movielens-store" / name for name in ("demo", "trial"))
    build_plain(demo, "demo")
    build_plain(trial, "demo", "2023-11")
    run_command("train", "--updates", 20, "--store", trial)
    run_command("export", "rllib", folder / "transitions", "--store", demo)
    run_command("export", "sample-batches", folder / "batches", "--store", trial)
    return folder


@pytest.mark.parametrize("path", [path for path in PATHS if python_of(path)], ids=lambda path: path.name)
def test_it_runs(scene, tmp_path, path):
    folder = Path(shutil.copytree(scene, tmp_path / "scene"))
    (folder / "program.py").write_text(python_of(path), encoding="utf-8")
    env = os.environ | {"OMP_NUM_THREADS": "1"}  # torch's threads spin while they wait for each other
    done = subprocess.run(
        [sys.executable, "program.py"], cwd=folder, env=env, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr[-4000:]
