"""A real S3 server, SeaweedFS, on loopback."""

import json
import shutil
import subprocess
from contextlib import suppress

import pytest

from movielens_assets.common.errors import StoreError
from movielens_assets.store import Store
from movielens_assets_tests.processes import answers, free_port, started, wait_for

KEY, SECRET = "test-access-key", "test-secret-that-must-not-leak"
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


@pytest.fixture(scope="session")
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
