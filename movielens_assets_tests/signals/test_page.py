# ruff: noqa: F811 (fixtures are imported)
import http.client
import threading
from contextlib import closing
from urllib.parse import urlsplit

import numpy as np
import pytest
from numpy.testing import assert_allclose

from movielens_assets.signals.loading import Loader
from movielens_assets.signals.server import SignalsServer
from movielens_assets_tests.browser import chromium, page  # noqa: F401
from movielens_assets_tests.signals.logs import curves_of, write, write_run
from movielens_assets_tests.signals.pages import drawn, serving, show, until, x_range, zoom_in  # noqa: F401

pytestmark = pytest.mark.slow


@pytest.fixture
def logs(tmp_path):
    random = np.random.default_rng(0)
    for group, lengths in {"ppo": [40, 40, 30], "dqn": [40, 40]}.items():
        for seed, length in enumerate(lengths):
            rows = [f"{i},{100 * i},{i + random.normal()},{1000 / i}\n" for i in range(1, length + 1)]
            write(tmp_path / group / f"seed-{seed}/log.csv", "".join(["epoch,steps,reward,loss\n", *rows]))
    return [tmp_path / "ppo", tmp_path / "dqn"]


def test_lines_and_bands_equal_pythons_statistics(page, show, logs):
    show(logs)
    curve = curves_of(logs[0])["reward"]
    bands = {
        "std": (curve.mean - curve.std, curve.mean + curve.std),
        "ci": (curve.ci_low, curve.ci_high),
        "range": (curve.min, curve.max),
    }
    for band, (low, high) in bands.items():
        page.select_option("#band", band)
        assert_allclose(drawn(page, "band", "ppo")[0]["y"][:-1], [*high, *low[::-1]], atol=1e-4)
    page.select_option("#band", "none")
    assert drawn(page, "band") == []
    for centre in ("median", "mean"):
        page.select_option("#centre", centre)
        assert_allclose(drawn(page, "centre", "ppo")[0]["y"], getattr(curve, centre), atol=1e-4)

    # One run of ppo stops early.
    assert [trace["y"] for trace in drawn(page, "count")] == [[3] * 30 + [2] * 10]
    assert np.isnan(drawn(page, "complete")[0]["y"]).tolist() == [False] * 30 + [True] * 10
    cells = page.locator("#scores tbody tr").nth(1).locator("td").all_inner_texts()
    assert cells[:4] == ["dqn", "reward", "2", f"{curves_of(logs[1])['reward'].mean[-1]:.4g}"]

    page.get_by_label("Show runs separately").check()
    assert len(drawn(page, "run")) == 5
    assert {trace["line"]["dash"] for trace in drawn(page, "centre")} == {"dash"}


def test_choosing_signals_groups_axes_and_colours(page, show, logs):
    def shown():
        return [(t["meta"]["group"], t["meta"]["signal"], t["yaxis"]) for t in drawn(page, "centre")]

    show(logs)
    assert shown() == [("ppo", "reward", "y"), ("dqn", "reward", "y")]
    page.get_by_label("Overlay loss").check()
    assert len({(trace["line"]["color"][:7], trace["line"]["dash"]) for trace in drawn(page, "centre")}) == 4
    page.get_by_label("Show group ppo").uncheck()
    page.get_by_label("Right axis for loss").click()
    assert shown() == [("dqn", "reward", "y"), ("dqn", "loss", "y2")]
    assert page.locator(".y2title").text_content() == "loss"

    page.get_by_label("Colour of dqn").fill("#112233")
    page.get_by_label("Colour of loss in dqn").fill("#445566")
    assert [trace["line"]["color"] for trace in drawn(page, "centre")] == ["#112233", "#445566"]
    page.locator(".legendtoggle").first.click()
    until(page, "chart.data.some(trace => trace.visible === 'legendonly')")
    for role in ("band", "centre"):
        assert [trace["visible"] for trace in drawn(page, role)] == ["legendonly", True]

    page.keyboard.press("/")
    page.keyboard.type("LOS")
    assert page.locator("#signals .name:visible").all_inner_texts() == ["loss"]
    page.keyboard.press("Enter")
    assert shown() == [("dqn", "loss", "y")]
    page.select_option("#axis", "epochs")
    assert drawn(page, "centre")[0]["x"] == list(range(1, 41))
    page.get_by_label("Log y").check()
    assert page.evaluate("chart._fullLayout.yaxis.type") == "log"
    page.get_by_label("Overlay loss").uncheck()
    assert page.get_by_text("Choose a signal.").is_visible()


def test_hover_zoom_and_export_beside_a_spike(page, show, logs, tmp_path):
    write_run(tmp_path / "long/a.csv", range(100_000), (np.arange(100_000) == 54_321) * 1000, "steps,spike")
    show([*logs, tmp_path / "long"])
    page.select_option("#band", "range")
    assert np.nanmax(drawn(page, "band", "long")[0]["y"]) == 1000
    page.get_by_role("button", name="reward", exact=True).click()

    box = page.locator(".nsewdrag").first.bounding_box()
    page.mouse.move(box["x"] + box["width"] - 30, box["y"] + 100, steps=2)
    page.locator(".hoverlayer", has_text="n = 2 of 3").wait_for(state="attached")
    whole = x_range(page)
    zoom_in(page)
    zoomed = x_range(page)
    assert whole[0] < zoomed[0] < zoomed[1] < whole[1]
    page.select_option("#band", "ci")
    assert x_range(page) == zoomed
    page.locator("[data-title=Autoscale]").click()
    assert x_range(page) == whole
    for kind, start in {"PNG": b"\x89PNG", "SVG": b"<svg"}.items():
        with page.expect_download() as download:
            page.get_by_role("button", name=kind).click()
        assert download.value.path().read_bytes().startswith(start)


def test_each_run_is_smoothed_alone_and_without_bias_at_its_ends(page, show, tmp_path):
    steps = np.arange(200)
    write_run(tmp_path / "constant/a.csv", steps, [10] * 200)
    write_run(tmp_path / "ramp/a.csv", steps**2 / 200, steps**2 / 100)
    write_run(tmp_path / "noisy/a.csv", steps, steps % 2)
    write_run(tmp_path / "unequal/a.csv", steps, [0] * 200)
    write_run(tmp_path / "unequal/b.csv", steps[:100], [8] * 100)
    show([tmp_path / name for name in ("constant", "ramp", "noisy", "unequal")])
    page.get_by_label("Smoothing").fill("100")
    constant, ramp, noisy, unequal = (trace["y"] for trace in drawn(page, "centre"))
    assert constant == [10] * 200
    assert_allclose(ramp, steps**2 / 100, atol=1e-3)
    assert_allclose(noisy, 0.5, atol=0.07)
    assert unequal == [4] * 100 + [0] * 100  # smoothing the mean would blur this step


def test_names_stay_text_and_warnings_are_shown(page, show, tmp_path):
    name, folder = "</script><b>%{y}&amp;$x$", tmp_path / "<img src=x>{0}"
    write_run(folder / "a.csv", [1, 2, 3, 2], range(4), f"steps,{name}")
    write(folder / "<i>.csv", b"\0\1")
    show(folder)
    assert page.locator("#signals .name").inner_text() == page.locator(".ytitle").text_content() == name
    assert page.locator(".legendtext").text_content() == f"{folder.name} (1 run)"
    skipped, restarted = page.locator("#warnings li").all_inner_texts()
    assert "<i>.csv: skipped" in skipped
    assert "after a restart" in restarted
    assert page.locator("img, b, i").count() == 0


def test_serving_follows_the_files_and_keeps_zoom_and_selection(page, logs):
    with serving(page, *logs):
        page.get_by_role("button", name="loss", exact=True).click()
        page.get_by_label("Show group ppo").uncheck()
        zoom_in(page)
        ranges = "[chart._fullLayout.xaxis.range, chart._fullLayout.yaxis.range]"
        zoomed = page.evaluate(ranges)

        with (logs[1] / "seed-0/log.csv").open("a") as log:
            log.write("41,4100,0,77\n")
        until(page, "chart.data.some(trace => trace.x.at(-1) === 4100 && trace.y.at(-1) === 77)")
        write_run(logs[1] / "seed-2/log.csv", [100], [1], "steps,fresh")
        page.get_by_label("Overlay fresh").wait_for()

        assert page.evaluate(ranges) == zoomed
        assert [t["meta"] for t in drawn(page, "centre")] == [
            {"role": "centre", "group": "dqn", "signal": "loss"}
        ]
        assert page.locator("#live").inner_text() == "live"


def test_the_server_is_for_loopback_only_and_outlives_its_logs(tmp_path):
    log = write_run(tmp_path / "a.csv", [1], [1])
    with SignalsServer(Loader(tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        own = urlsplit(server.url).netloc

        def status(path, host):
            with closing(http.client.HTTPConnection(own)) as connection:
                connection.request("GET", path, headers={"Host": host})
                return connection.getresponse().status

        try:
            assert server.socket.getsockname()[0] == "127.0.0.1"
            assert [status("/data", host) for host in (own, "localhost:1234")] == [200, 200]
            assert [status("/data", host) for host in ("site.test", "localhost.site.test:80", "")] == [
                403
            ] * 3
            assert status("/a.csv", own) == 404
            log.unlink()
            assert status("/data", own) == 200
        finally:
            server.shutdown()
