"""A store on a real S3 server."""

import os
import threading
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import boto3
import pytest

from movielens_assets import load_episodes
from movielens_assets.common.errors import StoreError
from movielens_assets.config.recipe import Recipe
from movielens_assets.episodes.publish import publish_recipe
from movielens_assets.ratings.raw_tables import store_recipe
from movielens_assets.store import Pointer, Store
from movielens_assets.store.leases import lease
from movielens_assets.store.records import StoreInfo
from movielens_assets_tests.building import build_plain, run_command
from movielens_assets_tests.s3 import KEY, SECRET

pytestmark = pytest.mark.slow


def all_keys(prefix):
    listed = boto3.client("s3").list_objects_v2(Bucket="episodes", Prefix=prefix)
    return [entry["Key"] for entry in listed.get("Contents", [])]


def test_a_record_that_is_being_rewritten_reads_as_the_old_or_the_new(bucket):
    store, versions = Store(f"{bucket}/rewritten"), ["a", "b" * 900]
    store.publish(Pointer(asset="recipe", version="a"))

    def rewrite():
        for turn in range(60):
            store.publish(Pointer(asset="recipe", version=versions[turn % 2]))

    seen = set()
    with ThreadPoolExecutor() as pool:
        writer = pool.submit(rewrite)
        while not writer.done():
            seen.add(store.current_version("recipe"))
        writer.result()
    assert seen == set(versions)


def test_two_writers_lose_no_field(bucket):
    store = Store(f"{bucket}/writers")
    info = StoreInfo(source="demo", label="demo", synthetic=True, first_period="2023-01")
    with ThreadPoolExecutor() as pool:
        recipes = pool.submit(lambda: [publish_recipe(store, Recipe(seed=seed)) for seed in range(30)])
        for _ in range(30):
            store.put("store.json", info)
        recipes.result()
    assert (store.info(), store_recipe(store)) == (info, Recipe(seed=29))


@pytest.fixture
def troubles(bucket, s3_server, monkeypatch):
    """Puts a proxy before the server. Each function in the list handles one request in its place."""
    waiting = []

    class Proxy(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def answer(self, status, body):
            self.send_response_only(status)
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body)

        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if waiting:
                return waiting.pop()(self)
            headers = {name: value for name, value in self.headers.items() if name != "Expect"}
            request = urllib.request.Request(s3_server + self.path, body, headers, method=self.command)
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
                return self.answer(response.status, response.read())

        do_GET = do_PUT = forward

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{proxy.server_port}")
        yield waiting
        proxy.shutdown()


def test_brief_throttling_is_waited_out(troubles):
    files = Store("s3://episodes/throttled").files
    troubles += [lambda request: request.answer(503, b"<Error><Code>SlowDown</Code></Error>")] * 3
    files.write("key", b"value")
    assert (troubles, files.read("key")) == ([], b"value")


def hang_up_midway(request):
    request.send_response_only(200)
    request.send_header("Content-Length", 5)
    request.end_headers()
    request.wfile.write(b"va")
    request.close_connection = True


def test_a_connection_that_drops_within_a_body_is_retried(troubles, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "3")
    files = Store("s3://episodes/dropped").files
    files.write("key", b"value")
    troubles += [hang_up_midway] * 2
    assert (files.read("key"), troubles) == (b"value", [])
    troubles += [hang_up_midway] * 4
    with pytest.raises(StoreError, match="Can't read s3://episodes/dropped/key"):
        files.read("key")
    assert len(troubles) == 1


@pytest.mark.parametrize(("setting", "has_checksum"), [("", False), ("when_supported", True)])
def test_a_write_has_a_checksum_if_asked(troubles, monkeypatch, setting, has_checksum):
    headers = []

    def record(request):
        headers.extend(name.lower() for name in request.headers)
        request.answer(200, b"")

    monkeypatch.setenv("AWS_REQUEST_CHECKSUM_CALCULATION", setting)
    troubles.append(record)
    Store("s3://episodes/locked").files.write("key", b"value")
    assert "authorization" in headers
    assert any(name.startswith("x-amz-checksum-") for name in headers) == has_checksum


def test_to_ray_finds_a_server_that_only_a_profile_names(bucket, s3_server, tmp_path, monkeypatch):
    (tmp_path / "config").write_text(f"[default]\nregion = eu-west-3\nendpoint_url = {s3_server}\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    monkeypatch.delenv("AWS_REGION")
    episodes = build_plain(f"{bucket}/profiled", "demo", "2023-02")
    _, (options,) = episodes.store.files.arrow_filesystem().__reduce__()  # what Ray's workers get
    assert (options["region"], options["endpoint_override"]) == ("eu-west-3", s3_server)
    assert len(episodes.to_ray().take_all()) == len(episodes)


def test_an_interrupted_write_leaves_the_old_object(bucket):
    files = Store(f"{bucket}/interrupted").files
    files.write("key", b"old")

    def interrupt(**event):
        raise KeyboardInterrupt

    with files._client("write", "key") as client:
        client.meta.events.register("before-send.s3.PutObject", interrupt)
        with pytest.raises(KeyboardInterrupt):
            files.write("key", b"new")
        client.meta.events.unregister("before-send.s3.PutObject", interrupt)
    assert files.read("key") == b"old"


def test_deletes_leave_no_folder_markers(bucket):
    store = Store(f"{bucket}/markers")
    with lease(store):
        file = store.put_file("episodes", "0123456789abcdef", "part.parquet", os.urandom(9 << 20))
        assert (len(store.read_file(file)), len(all_keys("markers/"))) == (9 << 20, 2)
        store.files.delete(file.key)
    assert all_keys("markers/") == []


def test_blank_variables_count_as_unset(bucket, monkeypatch):
    for name in ("SESSION_TOKEN", "PROFILE", "REGION", "DEFAULT_REGION", "ENDPOINT_URL_S3", "CA_BUNDLE"):
        monkeypatch.setenv(f"AWS_{name}", "")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "")
    before = dict(os.environ)
    files = Store(f"{bucket}/blank").files
    files.write("key", b"value")
    assert (files.read("key"), dict(os.environ)) == (b"value", before)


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
