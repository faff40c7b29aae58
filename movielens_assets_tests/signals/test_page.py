# ruff: noqa: F811 (fixtures are imported)
from itertools import product

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

from movielens_assets.cli.main import main
from movielens_assets.signals.loading import Loader
from movielens_assets_tests.browser import chromium, page  # noqa: F401
from movielens_assets_tests.signals.logs import curves_of, write, write_run
from movielens_assets_tests.signals.pages import (
    column,
    drawn,
    listed_groups,
    plot_area,
    point_at,
    serving_in_thread,
    show,  # noqa: F401
    until,
    x_range,
    zoom_in,
)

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
    cells = page.locator("#scores tbody tr", has_text="dqn").locator("td").all_inner_texts()
    assert cells[1:4] == ["reward", "2", f"{curves_of(logs[1])['reward'].mean[-1]:.4g}"]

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

    box = plot_area(page)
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
    with serving_in_thread(Loader(logs)) as server:
        page.goto(server.url)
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
        page.close()


def test_a_served_group_keeps_its_colour_when_another_sorts_before_it(page, tmp_path):
    def add_run(lr):
        write(tmp_path / f"{lr}/config.json", f'{{"lr": {lr}}}')
        write_run(tmp_path / f"{lr}/log.csv", [0, 1], [0, lr])

    def colours(count):
        until(page, f"document.querySelectorAll('.legendtext').length === {count}")
        return {trace["meta"]["group"]: trace["line"]["color"] for trace in drawn(page, "centre")}

    add_run(2)
    add_run(3)
    with serving_in_thread(Loader(tmp_path, ["lr"])) as server:
        page.goto(server.url)
        before = colours(2)
        add_run(1)
        live = colours(3)
        page.goto("about:blank")
        page.goto(server.url)  # Nothing is kept in the browser, as for someone who was sent the link.
        assert colours(3) == live
        page.close()
    assert before.items() < live.items()
    assert len(set(live.values())) == 3


@pytest.mark.parametrize("x", ["steps", "time"])
def test_pointing_shows_values_after_a_signal_moves_to_the_right_axis(page, show, tmp_path, x):
    for seed, length in enumerate([11, 8]):
        rows = [f"{100 * i},{100 * i},{i},{50 - i}\n" for i in range(length)]
        write(tmp_path / f"runs/{seed}.csv", "".join(["steps,time,reward,loss\n", *rows]))
    show(tmp_path / "runs", x=x)
    page.get_by_label("Right axis for loss").click()
    point_at(page, 0.3, 0.5)
    assert page.locator("#hover").is_visible()
    assert page.locator("#hover header").inner_text().endswith(" 300")
    assert sorted(page.locator("#hover .value").all_inner_texts()) == ["3", "47"]


def test_the_page_opens_on_the_ranking_that_the_command_printed(page, tmp_path):
    random = np.random.default_rng(0)
    for index, lr in enumerate([0.0001, 0.001, 0.01]):
        write(tmp_path / f"sweep/{lr}/config.json", f'{{"lr": {lr}}}')
        for seed in range(3 + 2 * index):
            entropy = [2, 1, 3][index] + seed % 3 + random.random() / 10
            write(tmp_path / f"sweep/{lr}/{seed}.csv", f"steps,reward,entropy\n1,{index},{entropy}\n")
    options = ["--group-by", "lr", "--signal", "entropy", "--better", "lower", "--baseline", "lr=0.0001"]
    html = tmp_path / "page.html"
    result = CliRunner().invoke(main, ["signals", str(tmp_path / "sweep"), *options, "--html", str(html)])
    printed = result.stdout.splitlines()[1:4]
    assert [line.split()[0] for line in printed] == ["lr=0.001", "lr=0.0001", "lr=0.01"]

    page.goto(html.as_uri())
    page.wait_for_selector(".legendtext")
    assert page.locator(".ytitle").text_content() == "entropy"
    assert listed_groups(page) == [line.split()[0] for line in printed]
    chances = zip(column(page, "probability"), column(page, "probability_low"), strict=True)
    for line, (chance, interval) in zip(printed, chances, strict=True):
        assert line.endswith(
            "baseline" if chance == "baseline" else f"{chance} [{interval.replace(' to', ',')}]"
        )

    # The reader's own choice outlasts a reload, and --better doesn't turn the other signals round.
    page.select_option("#baseline", "")
    page.get_by_role("button", name="reward", exact=True).click()
    page.reload()
    page.wait_for_selector(".legendtext")
    assert (listed_groups(page)[0], column(page, "probability")[0]) == ("lr=0.01", "best")


def test_groups_that_diverged_are_named_and_come_last(page, show, tmp_path):
    endings = {"at_once": ["nan"] * 2, "all": [0.1, "nan"], "sound": [2, 1], "one": [0.7, 0.5]}
    for (group, losses), seed in product(endings.items(), range(4)):
        write_run(tmp_path / group / f"{seed}.csv", [1, 2], losses, "steps,loss")
    write_run(tmp_path / "one/0.csv", [1, 2], [0.7, "nan"], "steps,loss")
    show([tmp_path / group for group in endings])
    assert listed_groups(page) == ["one", "sound", "at_once", "all"]
    assert column(page, "n") == ["4 (1 diverged)", "4", "4 (4 diverged)", "4 (4 diverged)"]
    assert column(page, "probability") == ["best", "0.25", "0.12", "0.12"]
    page.get_by_label("Show group one").uncheck()
    page.get_by_label("Show group sound").uncheck()
    assert column(page, "probability") == ["diverged", "0.50"]
    assert page.locator("#scores mark:visible").count() == 0


def test_close_scores_get_enough_digits(page, show, tmp_path):
    for group, score in {"a": 1000.2, "b": 1000.4}.items():
        write_run(tmp_path / group / "log.csv", [0, 1], [0, score])
    show([tmp_path / "a", tmp_path / "b"])
    point_at(page, 0.99, 0.5)
    hovered = page.locator("#hover .value").all_inner_texts()
    assert column(page, "iqm") == column(page, "mean") == hovered == ["1,000.4", "1,000.2"]
