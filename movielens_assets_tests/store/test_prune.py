import threading
from pathlib import Path

import pytest
from click.testing import CliRunner

from movielens_assets import load_episodes
from movielens_assets.cli.main import main
from movielens_assets.common.errors import StoreError
from movielens_assets.store import Manifest, Store
from movielens_assets.store.leases import lease
from movielens_assets_tests.building import build_plain, data_files

VERSION = "0123456789abcdef"


def prune(store, *options, answer=None):
    return CliRunner().invoke(
        main, ["prune", "--store", str(store), *options], input=answer, catch_exceptions=False
    )


def test_only_leftovers_go_by_default(tmp_path):
    old, new = (build_plain(tmp_path, "demo", seed=seed) for seed in (1, 2))
    own = tmp_path / "assets" / "images" / "icons" / "logo.png"
    own.parent.mkdir(parents=True)
    own.write_text("a user's own file")
    before = data_files(tmp_path)
    Store(tmp_path).put_file("episodes", VERSION, "part-00000.parquet", b"cut short")
    Path(new.files[0]).with_name(".0123.tmp").touch()
    assert f"unfinished episodes {VERSION}" in prune(tmp_path, "--dry-run").stdout
    assert len(data_files(tmp_path)) == len(before) + 2
    assert "Removed 2" in prune(tmp_path).stdout
    assert data_files(tmp_path) == before
    assert own.exists()
    assert len(load_episodes(tmp_path, version=old.version)) == 500
    assert prune(tmp_path).stdout == "Nothing to remove.\n"


def test_superseded_versions_go_when_asked_unless_something_uses_them(tmp_path):
    unused, trained_on, extended = (build_plain(tmp_path, "demo", seed=seed) for seed in (1, 2, 3))
    earlier_month = build_plain(tmp_path, "demo", "2023-02")
    current = build_plain(tmp_path, "demo", extend_encoders=extended.version)
    Store(tmp_path).commit(Manifest(asset="policies", version=VERSION, uses={"episodes": trained_on.version}))
    refused = prune(tmp_path, "--superseded", answer="n\n")
    assert (refused.exit_code, unused.version in refused.stdout) == (1, True)
    folder = Path(unused.folder)
    assert folder.exists()
    prune(tmp_path, "--superseded", "--yes")
    assert not folder.parent.exists()
    with pytest.raises(StoreError, match="no version"):
        load_episodes(tmp_path, version=unused.version)
    for kept in (trained_on, extended, earlier_month, current):
        opened = load_episodes(tmp_path, version=kept.version)
        assert (len(list(opened)), len(opened.movies)) == (len(kept), 300)


def test_files_whose_manifest_is_lost_are_not_leftovers(tmp_path):
    part = Path(build_plain(tmp_path, "demo").files[0])
    part.parent.with_name("manifest.json").unlink()
    prune(tmp_path)
    assert part.exists()


def test_it_waits_for_a_running_build(tmp_path):
    build_plain(tmp_path, "demo")
    store = Store(tmp_path)
    pruning = threading.Thread(target=prune, args=[tmp_path])
    with lease(store):
        file = store.put_file("episodes", VERSION, "part-00000.parquet", b"being built")
        pruning.start()
        pruning.join(1)
        assert pruning.is_alive()
        store.commit(Manifest(asset="episodes", version=VERSION, files=(file,)))
    pruning.join()
    assert store.has("episodes", VERSION)
