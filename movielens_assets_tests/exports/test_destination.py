import json
import os
import shlex
import subprocess
import sys
import tempfile

import pandas as pd
import pytest

from movielens_assets import MovieLensError, evaluate, load_episodes
from movielens_assets.common.errors import DamagedFileError
from movielens_assets.common.extras import MissingExtraError
from movielens_assets.exports import destination
from movielens_assets.exports.build import build_export
from movielens_assets.exports.destination import copy_export, free_folder
from movielens_assets.exports.options import ExportOptions
from movielens_assets.exports.records import ExportError
from movielens_assets.store import Store
from movielens_assets.store.garbage import plan_removals, remove
from movielens_assets_tests.building import COMMAND, build_plain
from movielens_assets_tests.evaluation.invoking import invoke
from movielens_assets_tests.exports.exporting import export, run_without
from movielens_assets_tests.processes import wait_for


def run_export(dataset, *arguments):
    return invoke("export", *arguments, "--store", dataset.store.url)


@pytest.mark.parametrize(
    ("kind", "part"), [("rllib", "part-00000.parquet"), ("sample-batches", "part-00000.json")]
)
def test_the_command_makes_the_folder(january, tmp_path, kind, part):
    printed = run_export(january, kind, tmp_path / "new" / "café out")
    assert f"{len(january)} synthetic episodes" in printed
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["café out"]
    assert (tmp_path / "new" / "café out" / part).exists()


@pytest.mark.parametrize("target", [".", "notes.txt"])
def test_never_writes_over_files(january, tmp_path, target):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ExportError, match="never replaces files"):
        run_export(january, "rllib", tmp_path / target)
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
        (["rllib", "out", "--gamma", "2"], "gamma can't be 2.0.*less than or equal to 1"),
        (["rllib", "out", "--until", "2023-02"], "needs --holdout"),
        (["minari", "out", "--gamma", "0.9"], "Only the rllib format"),
    ],
)
def test_mistakes_get_a_message(january, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(MovieLensError, match=message):
        run_export(january, *arguments)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_a_missing_extra_gives_its_install_command(january, tmp_path, monkeypatch):
    store = build_plain(tmp_path / "store", "demo", "2023-01").store  # that has no export to reuse
    result = run_without(["minari"], "export", "minari", tmp_path / "out", "--store", store.url)
    monkeypatch.setitem(sys.modules, "d3rlpy", None)
    assert "pip install 'movielens-assets[minari]'" in result.stderr
    with pytest.raises(MissingExtraError, match=r"movielens-assets\[d3rlpy\]"):
        january.to_d3rlpy()


def test_the_first_export_shares_the_stores_file_and_later_ones_are_copies(january, tmp_path, monkeypatch):
    monkeypatch.setattr(destination, "_SMALLEST_LINKED", 0)
    manifest = export("rllib", january, tmp_path / "first", gamma=0.25)
    export("rllib", january, tmp_path / "second", gamma=0.25)
    stored, (first, second) = (
        january.store.folder / manifest.files[0].key,
        tmp_path.glob("*/part-00000.parquet"),
    )
    assert sorted([first.samefile(stored), second.samefile(stored)]) == [False, True]

    sound = stored.read_bytes()
    (tmp_path / "first" / "part-00000.parquet").write_text("edited")
    export("rllib", january, tmp_path / "third", gamma=0.25)
    assert [path.read_bytes() for path in sorted(tmp_path.glob("*/part-00000.parquet"))] == [
        b"edited",
        sound,
        sound,
    ]


def mounted(mount, *command, **options):
    """Run a command where `mount` has been run, in a mount namespace of its own."""
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("needs root, to mount a folder")
    script = f'{shlex.join(map(str, ["mount", *mount]))} && exec "$@"'
    arguments = ["unshare", "--mount", "sh", "-c", script, "sh", *map(str, command)]
    return subprocess.run(arguments, capture_output=True, text=True, timeout=300, **options)


@pytest.mark.slow
def test_a_read_only_store_is_exported_and_evaluated(tmp_path):
    dataset = build_plain(tmp_path / "store", "demo", "2023-01")
    read_only, store = ["--bind", "-o", "ro", *[dataset.store.folder] * 2], ["--store", dataset.store.url]

    exported = mounted(read_only, COMMAND, "export", "rllib", tmp_path / "out", *store)
    scored = mounted(read_only, COMMAND, "evaluate", "--until", "2023-02", "--json", *store)

    assert exported.returncode == scored.returncode == 0, exported.stderr + scored.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "store"]
    export("rllib", dataset, tmp_path / "usual")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out"), pd.read_parquet(tmp_path / "usual"))
    assert json.loads(scored.stdout) == evaluate(dataset, until="2023-02").scores


@pytest.mark.slow
def test_minari_needs_no_temporary_folder_and_names_a_full_disk(january, tmp_path):
    pytest.importorskip("minari", reason="needs the minari extra")
    (small := tmp_path / "small").mkdir()
    code = f"""
import movielens_assets as m
from movielens_assets_tests.exports.exporting import export
episodes = m.load_episodes({january.store.url!r})
export("minari", episodes, pathlib.Path({str(tmp_path / "out")!r}), zipcode=True)
try:
    episodes.export("minari", {str(small / "out")!r})
except m.MovieLensError as error:
    print(error, list(pathlib.Path({str(small)!r}).iterdir()))
"""
    tiny = ["-t", "tmpfs", "-o", "size=128k", "tmpfs", small]
    done = mounted(
        tiny, sys.executable, "-c", "import pathlib" + code, env=os.environ | {"TMPDIR": str(small)}
    )

    assert done.returncode == 0, done.stderr
    assert next((tmp_path / "out").rglob("*.hdf5")).stat().st_size > 128 * 1024
    assert done.stdout.endswith("No space left on device. []\n")


@pytest.mark.parametrize("call", ["export('rllib', episodes, out)", "episodes.export('rllib', out)"])
@pytest.mark.slow
def test_a_killed_export_leaves_nothing_that_prune_does_not_find(tmp_path, call):
    dataset = build_plain(tmp_path / "store", "demo", "2023-01", bucket_rows=12_000)
    dataset.state_space.movie_vectors.save(dataset.store, "movie_vectors")
    before = {path for path in tmp_path.rglob("*") if path.is_file()}
    code = f"""
import os, pathlib, movielens_assets as m
from movielens_assets.common.progress import listening
from movielens_assets_tests.exports.exporting import export
episodes, out = m.load_episodes({dataset.store.url!r}), pathlib.Path({str(tmp_path / "out")!r})
with listening(lambda label, done, total: done and os.killpg(0, 9)):
    {call}
"""
    assert subprocess.run([sys.executable, "-c", code], start_new_session=True).returncode == -9

    wait_for(lambda: not list(tmp_path.rglob("*.unfinished")), seconds=20)
    remove(dataset.store, plan_removals(dataset.store, superseded=False))
    assert {path for path in tmp_path.rglob("*") if path.is_file()} == before


@pytest.mark.slow
def test_a_store_on_s3_exports_the_same_files_and_keeps_no_temporary_one(
    bucket, january, tmp_path, monkeypatch
):
    pytest.importorskip("minari", reason="needs the minari extra")
    remote, local = Store(f"{bucket}/exported"), Store(tmp_path / "store")
    for key in january.store.files.sizes(""):
        if not key.startswith((".", "assets/rllib", "assets/minari", "dagster")):
            for copy in (remote, local):
                copy.files.write(key, january.store.files.read(key))
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))

    for kind in ("rllib", "minari"):
        export(kind, load_episodes(remote.url), tmp_path / "remote" / kind)
        export(kind, load_episodes(local.url), tmp_path / "local" / kind)

    there, here = (
        {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
        for folder in (tmp_path / "remote", tmp_path / "local")
    )
    # Minari's environment names the store that it came from.
    assert {
        path: data.replace(remote.url.encode(), local.url.encode()) for path, data in there.items()
    } == here
    assert len(here) > 6
    assert list(scratch.iterdir()) == []
