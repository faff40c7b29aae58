import http.client
import json
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from movielens_assets.signals.loading import Loader
from movielens_assets_tests.signals.logs import write_run
from movielens_assets_tests.signals.pages import serving_in_thread


def get(server, path, host="localhost"):
    with closing(http.client.HTTPConnection(urlsplit(server.url).netloc)) as connection:
        connection.request("GET", path, headers={"Host": host})
        response = connection.getresponse()
        return response.status, response.read()


def test_the_server_is_for_loopback_only_and_outlives_its_logs(tmp_path):
    log = write_run(tmp_path / "a.csv", [1], [1])
    with serving_in_thread(Loader(tmp_path)) as server:
        assert server.socket.getsockname()[0] == "127.0.0.1"
        for host in (urlsplit(server.url).netloc, "localhost:1234"):
            assert get(server, "/data", host)[0] == 200
        for host in ("site.test", "localhost.site.test:80", ""):
            assert get(server, "/data", host)[0] == 403
        assert get(server, "/a.csv")[0] == 404
        log.unlink()
        assert get(server, "/data")[0] == 200


@pytest.mark.parametrize(("path", "runs"), [("new/ppo", 2), ("new/ppo/a.csv", 1), ("new/ppo/*.csv", 2)])
def test_it_waits_for_a_folder_a_file_or_a_glob_that_does_not_exist_yet(tmp_path, path, runs):
    with serving_in_thread(Loader(tmp_path / path, wait=True)) as server:
        [before] = json.loads(get(server, "/data")[1])["data"]["groups"]
        write_run(tmp_path / "new/ppo/a.csv", [1], [1])
        write_run(tmp_path / "new/ppo/b.csv", [1], [2])
        [after] = json.loads(get(server, "/data")[1])["data"]["groups"]
    assert (before["runs"], after["name"], after["runs"]) == (0, "ppo", runs)
