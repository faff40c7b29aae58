import sys

import pytest

from movielens_assets.errors import DamagedFileError
from movielens_assets.exports.build import build_export
from movielens_assets.exports.destination import copy_export, free_folder
from movielens_assets.exports.options import ExportError, ExportOptions
from movielens_assets.extras import MissingExtraError
from movielens_assets_tests.building import build_plain, run_command
from movielens_assets_tests.exports.exporting import export, run_without


def run_export(dataset, *arguments, **options):
    return run_command("export", *arguments, "--store", dataset.store.url, **options)


@pytest.mark.parametrize(
    ("kind", "part"), [("rllib", "part-00000.parquet"), ("sample-batches", "part-00000.json")]
)
def test_the_command_makes_the_folder(january, tmp_path, kind, part):
    result = run_export(january, kind, tmp_path / "new" / "café out")
    assert f"{len(january)} synthetic episodes" in result.stdout
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["café out"]
    assert (tmp_path / "new" / "café out" / part).exists()


@pytest.mark.parametrize("target", [".", "notes.txt"])
def test_never_writes_over_files(january, tmp_path, target):
    (tmp_path / "notes.txt").write_text("mine")
    assert "never replaces files" in run_export(january, "rllib", tmp_path / target, expect=1).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_keeps_a_file_that_appears_during_the_export(january, tmp_path):
    folder = free_folder(str(tmp_path / "out"))
    folder.mkdir()
    (folder / "part-00000.parquet").write_text("mine")
    with pytest.raises(ExportError):
        export("rllib", january, folder)
    assert [path.read_text() for path in tmp_path.rglob("*.*")] == ["mine"]


def test_a_failed_copy_leaves_nothing_and_the_next_export_mends_it(tmp_path):
    dataset = build_plain(tmp_path / "store", "demo", "2023-01", bucket_rows=12_000)
    manifest = build_export("rllib", dataset.state_space, ExportOptions(), pytest.fail)
    (next(tmp_path.rglob(manifest.files[1].key.rpartition("/")[2]))).write_text("damaged")

    with pytest.raises(DamagedFileError):
        copy_export(dataset.store, manifest, tmp_path / "out")

    assert [path.name for path in tmp_path.iterdir()] == ["store"]
    assert export("rllib", dataset, tmp_path / "out") == manifest


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["rllib", "s3://bucket/out"], "local folder"),
        (["rllib", "."], "a subfolder of the current folder"),
        (["rllib", "out", "--gamma", "2"], "gamma must be from 0 to 1"),
        (["minari", "out", "--gamma", "0.9"], "Only the rllib format"),
    ],
)
def test_mistakes_get_a_message(january, tmp_path, arguments, message):
    assert message in run_export(january, *arguments, cwd=tmp_path, expect=1).stderr
    assert list(tmp_path.iterdir()) == []


def test_a_missing_extra_gives_its_install_command(january, tmp_path, monkeypatch):
    result = run_without(["minari"], "export", "minari", tmp_path / "out", "--store", january.store.url)
    monkeypatch.setitem(sys.modules, "d3rlpy", None)
    assert "pip install 'movielens-assets[minari]'" in result.stderr
    with pytest.raises(MissingExtraError, match=r"movielens-assets\[d3rlpy\]"):
        january.to_d3rlpy()
