"""A two-node Ray cluster that sees neither the driver's files nor this package, and a real S3 server."""

import json
import shutil
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

import movielens_assets
from movielens_assets import load_episodes
from movielens_assets.errors import StoreError
from movielens_assets.store import Store
from movielens_assets.store.leases import lease
from movielens_assets_tests.building import COMMAND, build_plain, run_command, write_large_log
from movielens_assets_tests.processes import answers, free_port, started, wait_for

pytestmark = pytest.mark.slow
KEY, SECRET = "test-access-key", "test-secret-that-must-not-leak"
RAY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0", "RAY_AUTH_TOKEN": "0" * 32}
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


@pytest.fixture(scope="module")
def s3_server(tmp_path_factory):
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS (`weed`) is not on PATH")
    folder, port = tmp_path_factory.mktemp("s3"), free_port()
    identity = {
        "name": "test",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    flags = {"dir": folder, "ip": "127.0.0.1", "master.telemetry": "false", "master.volumeSizeLimitMB": 200}
    flags |= {"s3": "true", "s3.config": folder / "s3.json", "s3.port": port, "s3.port.iceberg": 0}
    flags |= {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer") for kind in ("", ".grpc")
    }
    flags |= {"s3.port.grpc": free_port(), "volume.max": 50}
    with started(
        "weed", "server", *(f"-{name}={value}" for name, value in flags.items()), cwd=folder, **QUIET
    ):
        wait_for(lambda: answers(port))
        yield f"http://127.0.0.1:{port}"


@pytest.fixture
def bucket(s3_server, monkeypatch):
    settings = {
        "ACCESS_KEY_ID": KEY,
        "SECRET_ACCESS_KEY": SECRET,
        "REGION": "us-east-1",
        "ENDPOINT_URL": s3_server,
    }
    for name, value in (settings | {"EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    from pyarrow.fs import S3FileSystem

    def is_writable():
        with suppress(OSError, StoreError):
            S3FileSystem(endpoint_override=s3_server, allow_bucket_creation=True).create_dir("episodes")
            Store("s3://episodes/ready").files.write("ready", b"ready")
            return True

    wait_for(is_writable, every=0.5)
    return "s3://episodes"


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
            command += [
                sys.executable,
                "-P",
                Path(__file__).with_name("node.py"),
                "start",
                "--block",
                "--num-cpus=1",
            ]
            command += [
                "--object-store-memory=200000000",
                "--dashboard-agent-listen-port=0",
                "--min-worker-port=0",
            ]
            command += ["--max-worker-port=0", *(options or [f"--address=127.0.0.1:{port}"])]
            environment = RAY | {"PYTHONUNBUFFERED": "1"} | (env or {})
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


def test_prune_on_s3_waits_for_a_build(bucket):
    store = build_plain(f"{bucket}/pruned", "demo").store
    pruning = threading.Thread(target=run_command, args=["prune", "--store", store.url])
    with lease(store):
        store.put_file("episodes", "0123456789abcdef", "part.parquet", b"unfinished")
        pruning.start()
        pruning.join(4)
        assert store.files.sizes("assets/episodes/0123456789abcdef")
    pruning.join()
    assert not store.files.sizes("assets/episodes/0123456789abcdef")
    assert len(list(load_episodes(store.url))) == 500


def test_keys_in_an_address_are_refused_and_not_repeated():
    with pytest.raises(StoreError, match="AWS_SECRET_ACCESS_KEY") as refusal:
        Store(f"s3://{KEY}:{SECRET}@bucket/prefix")
    assert SECRET not in str(refusal.value)
