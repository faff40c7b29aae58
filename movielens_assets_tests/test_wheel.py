import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from movielens_assets import load_episodes

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
def test_the_wheel_holds_every_file_and_builds_away_from_the_checkout(tmp_path):
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(command, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    files = (path for path in (ROOT / "movielens_assets").rglob("*.*") if path.suffix != ".pyc")
    assert [path for path in files if not (tmp_path / "site" / path.relative_to(ROOT)).exists()] == []

    program = "import movielens_assets.cli.main as cli; print(cli.__file__); cli.main(['build', 'demo'])"
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    output = subprocess.check_output(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment, text=True
    )
    assert output.startswith(str(tmp_path / "site"))
    assert len(load_episodes(tmp_path / "movielens-store" / "demo")) == 500
