import hashlib
import logging
import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from movielens_assets.common import progress
from movielens_assets.common.errors import SourceError
from movielens_assets.sources import open_source
from movielens_assets.sources.editions import EDITIONS
from movielens_assets_tests.sources.samples import RATINGS, ratings_in, text, write_zip

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """An empty cache, and a mirror that is a closed local port until a test serves one."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MOVIELENS_MIRROR", f"http://me:secret@127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("MOVIELENS_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.chdir(tmp_path)
        yield tmp_path / "cache"


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """A zip that stands in for the official ml-1m, checksum included."""
    content = write_zip(tmp_path / "served.zip", {"ml-1m/ratings.csv": text()}).read_bytes()
    checksum = f"sha256:{hashlib.sha256(content).hexdigest()}"
    monkeypatch.setitem(EDITIONS, "ml-1m", replace(EDITIONS["ml-1m"], checksum=checksum))
    return content


@contextmanager
def mirror(monkeypatch, body, status=200, length=None, tls=None):
    requested = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requested.append(self.path)
            self.send_response(status)
            if length:
                self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        scheme = "https" if tls else "http"
        monkeypatch.setenv("MOVIELENS_MIRROR", f"{scheme}://127.0.0.1:{server.server_port}/sets/")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield requested
        finally:
            server.shutdown()


def assert_refused(cache, name, cause):
    with pytest.raises(SourceError, match=rf"{cause}.*movielens-assets build \./{name}\.zip") as refusal:
        open_source(name)
    assert "secret" not in str(refusal.value)
    assert not list(cache.glob("*"))


def test_an_edition_is_fetched_once_with_progress_and_its_licence(monkeypatch, cache, archive, caplog, capfd):
    reports = []
    caplog.set_level(logging.INFO, "movielens_assets")
    with (
        mirror(monkeypatch, archive, length=len(archive)) as requested,
        progress.listening(lambda *report: reports.append(report)),
    ):
        assert open_source("ml-1m").label == "MovieLens 1M"
        assert reports[-1] == ("Downloading ml-1m", len(archive), len(archive))
        assert ratings_in("ml-1m") == RATINGS
    assert requested == ["/sets/ml-1m.zip"]
    assert list(cache.iterdir()) == [cache / "ml-1m.zip"]
    assert len(caplog.messages) == 1 and "GroupLens" in caplog.text and "licence" in caplog.text
    assert capfd.readouterr() == ("", "")


def test_an_edition_without_a_checksum_is_fetched(monkeypatch, archive):
    with mirror(monkeypatch, archive):
        assert ratings_in("ml-latest-small") == RATINGS


def test_no_network(cache):
    assert_refused(cache, "ml-1m", "no network")


def test_a_missing_file(monkeypatch, cache):
    with mirror(monkeypatch, b"", status=404):
        assert_refused(cache, "ml-1m", "status 404")


@pytest.mark.parametrize("name", ["ml-1m", "ml-latest"])
@pytest.mark.parametrize("says_length", [True, False])
def test_a_cut_transfer(monkeypatch, cache, archive, name, says_length):
    with mirror(monkeypatch, archive[:100], length=len(archive) * says_length):
        assert_refused(cache, name, "cut short")


def test_a_wrong_checksum(monkeypatch, cache, archive):
    with mirror(monkeypatch, archive):
        assert_refused(cache, "ml-10m", "checksum differs")


def test_a_portal_page(monkeypatch, cache):
    with mirror(monkeypatch, b"<html>Sign in</html>"):
        assert_refused(cache, "ml-latest-small", "web page")


def test_a_cache_that_cannot_be_written(cache):
    cache.touch()
    assert_refused(cache, "ml-1m", "MOVIELENS_CACHE")


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the certificate, and is missing")
def test_an_expired_certificate(monkeypatch, tmp_path, cache, archive):
    (tmp_path / "index").touch()
    (tmp_path / "ca.cnf").write_text(
        "[ca]\ndefault_ca=own\n[own]\ndatabase=index\nnew_certs_dir=.\nrand_serial=yes\nserial=serial\n"
        "default_md=sha256\ncopy_extensions=copy\npolicy=any\n[any]\ncommonName=supplied\n"
    )
    for arguments in (
        "req -new -newkey rsa:2048 -nodes -keyout key.pem -subj /CN=local -out request.pem "
        "-addext subjectAltName=IP:127.0.0.1",
        "ca -batch -config ca.cnf -selfsign -keyfile key.pem -in request.pem -out certificate.pem "
        "-startdate 20200101000000Z -enddate 20210101000000Z",
    ):
        subprocess.run(["openssl", *arguments.split()], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("certificate.pem", "key.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "certificate.pem"))
    with mirror(monkeypatch, archive, tls=tls):
        assert_refused(cache, "ml-1m", "certificate has expired")
