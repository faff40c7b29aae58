"""A two-node Ray cluster that sees neither the driver's files nor this package, and a real S3 server."""

import json
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

import movielens_assets
from movielens_assets import load_episodes
from movielens_assets.common.errors import ClusterError
from movielens_assets.config.recipe import Recipe
from movielens_assets.store import Store
from movielens_assets_tests.building import COMMAND, as_lists, build_plain, run_command, write_large_log
from movielens_assets_tests.cluster.nodes import RAY, node_command
from movielens_assets_tests.processes import free_port, started, wait_for
from movielens_assets_tests.s3 import KEY, SECRET
from movielens_assets_tests.shop import EVENTS, FEATURES, random_shop

pytestmark = pytest.mark.slow
# The command, with no way to read or check ratings but on the cluster.
ONLY_ON_WORKERS = """if True:
    from movielens_assets.cli.main import main
    from movielens_assets.ratings import ingest
    ingest.in_threads = ingest.in_this_thread = None
    main()
"""


@pytest.fixture(scope="module")
def driver_disk(tmp_path_factory):
    return tmp_path_factory.mktemp("driver")


@pytest.fixture(scope="module")
def cluster(driver_disk):
    """The head's address, and a function that adds a node."""
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("hiding the driver's files from the nodes needs root")
    port = free_port()
    hide = 'mount -t tmpfs none "$0" && mount -t tmpfs none "$1" && shift && exec "$@"'
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True))

        def add_node(*options, env=None):
            command = ["unshare", "--mount", "sh", "-c", hide, driver_disk, movielens_assets.__path__[0]]
            command += node_command(*(options or [f"--address=127.0.0.1:{port}"]))
            environment = RAY | (env or {})
            node = stack.enter_context(
                started(*command, env=environment, cwd=folder, stderr=subprocess.STDOUT)
            )
            assert any("Ray runtime started" in line for line in node.process.stdout)
            return node

        checks = '--system-config={"health_check_period_ms": 500, "health_check_initial_delay_ms": 0}'
        add_node("--head", f"--port={port}", f"--temp-dir={folder}", "--include-dashboard=false", checks)
        yield RAY | {"RAY_ADDRESS": f"127.0.0.1:{port}"}, add_node


def test_a_store_on_s3_and_a_node_that_dies(cluster, driver_disk, tmp_path, request):
    settings, add_node = cluster
    doomed = add_node()
    url = (
        request.getfixturevalue("bucket") + "/main"
    )  # after the nodes have started, so that they have no keys
    log = write_large_log(driver_disk / "log", 3_000_000)
    with started(COMMAND, "build", log, "--store", url, env=settings, cwd=driver_disk) as build:
        wait_for(lambda: doomed.titled("ray::write_part") or build.process.poll() is not None, every=0.005)
        assert build.process.poll() is None, build.process.stderr.read()
        doomed.kill()
        output, errors = build.process.communicate()
    assert build.process.returncode == 0, errors

    run_command("build", log, "--store", tmp_path)
    remote, embedded = load_episodes(url), load_episodes(tmp_path)
    assert remote.version == embedded.version
    assert all(ours.equals(theirs) for ours, theirs in zip(remote.tables(), embedded.tables(), strict=True))
    assert remote.version in run_command("list", "--store", url).stdout

    files = remote.store.files
    recorded = [bytes(files.read(key)) for key in files.sizes("") if key.endswith(".json")]
    recorded += [path.read_bytes() for path in (driver_disk / "movielens-store").rglob("*") if path.is_file()]
    assert len(recorded) > 20
    assert not any(
        text.encode() in data for data in [*recorded, (output + errors).encode()] for text in (KEY, SECRET)
    )


def on_workers(settings, *arguments):
    with started(sys.executable, "-c", ONLY_ON_WORKERS, *arguments, env=settings) as command:
        return "".join(command.process.communicate())


def test_workers_read_a_source_on_s3(cluster, bucket, demo_folder, tmp_path):
    source = Store(f"{bucket}/demo")
    for path in demo_folder.iterdir():
        source.files.write(path.name, path.read_bytes())
    assert "Built 500 episodes" in on_workers(cluster[0], "build", source.url, "--store", tmp_path / "a")
    remote, local = load_episodes(tmp_path / "a"), build_plain(tmp_path / "b", demo_folder)
    assert (remote.version, as_lists(remote)) == (local.version, as_lists(local))


def test_context_dated_tables_and_credit_travel_with_the_tasks(cluster, bucket, driver_disk, tmp_path):
    settings, add_node = cluster
    second = add_node()
    log = random_shop(1, requests=True, events=True).write(driver_disk / "shop")
    source = Store(f"{bucket}/shop")
    for path in log.iterdir():
        source.files.write(path.name, path.read_bytes())
    recipe = FEATURES | {"events": EVENTS}
    keys = [f"--set={assignment}" for assignment in Recipe().updated(recipe).assignments()]
    output = on_workers(settings, "build", source.url, "--store", tmp_path / "a", *keys)
    second.kill()
    assert "credited to an offer" in output
    remote, local = load_episodes(tmp_path / "a"), build_plain(tmp_path / "b", log, **recipe)
    assert (remote.version, as_lists(remote)) == (local.version, as_lists(local))


def test_workers_read_a_folder_that_they_see_and_name_the_first_bad_line(cluster, tmp_path):
    (tmp_path / "ratings-1.csv").write_text("1,2,3,964982703\n" * 99_999 + "1,2,bad,964982703\n")
    (tmp_path / "ratings-2.csv").write_text("1,2,3,964982703\n1,2,worse,964982703\n")
    output = on_workers(cluster[0], "build", tmp_path, "--store", tmp_path / "store")
    assert "ratings-1.csv, line 100000: rating 'bad'" in output and "Traceback" not in output


def test_a_local_store_that_nodes_cant_see_is_refused_before_any_work(cluster, driver_disk):
    store = driver_disk / "local"
    assert (
        "can't see the store"
        in run_command("build", "demo", "--store", store, env=cluster[0], expect=1).stderr
    )
    assert not (store / "assets").exists()


def test_a_version_mismatch_is_named_before_any_work(cluster, tmp_path):
    settings, add_node = cluster
    (tmp_path / "pyarrow-3.0.dist-info").mkdir()
    (tmp_path / "pyarrow-3.0.dist-info" / "METADATA").write_text("Name: pyarrow\nVersion: 3.0\n")
    odd = add_node(env={"PYTHONPATH": str(tmp_path)})
    errors = run_command("build", "demo", "--store", tmp_path / "store", env=settings, expect=1).stderr
    odd.kill()
    assert "Version mismatch" in errors
    assert "pyarrow 3.0" in errors
    assert not (tmp_path / "store" / "assets").exists()


def test_a_ray_job_with_excludes_of_its_own(cluster, tmp_path):
    job = json.dumps({"runtime_env": {"excludes": ["*.log"]}, "metadata": {}})
    output = run_command(
        "build", "demo", "--store", tmp_path, env=cluster[0] | {"RAY_JOB_CONFIG_JSON_ENV_VAR": job}
    )
    assert "Built 500 episodes" in output.stdout


def test_a_cluster_scaled_to_zero_is_checked_once_a_node_comes_up(cluster, driver_disk):
    settings, add_node = cluster
    port, store = free_port(), driver_disk / "unseen"
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        head = add_node(
            "--head", f"--port={port}", f"--temp-dir={folder}", "--include-dashboard=false", "--num-cpus=0"
        )
        settings = settings | {"RAY_ADDRESS": f"127.0.0.1:{port}"}
        with started(COMMAND, "build", "demo", "--store", store, env=settings) as build:
            wait_for(lambda: any(Path(folder).glob("session_*/logs/python-core-driver*")))
            node = add_node(f"--address=127.0.0.1:{port}")
            _, errors = build.process.communicate()
        node.kill()
        head.kill()
    assert ("can't see the store" in errors, (store / "assets").exists()) == (True, False)


def test_ray_data_is_refused_through_ray_client(tmp_path, monkeypatch):
    episodes = build_plain(tmp_path, "demo", "2023-01")
    monkeypatch.setenv("RAY_ADDRESS", f"ray://127.0.0.1:{free_port()}")
    with pytest.raises(ClusterError, match="RAY_ADDRESS=HOST:PORT"):
        episodes.to_ray()
