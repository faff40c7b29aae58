"""The page with many groups and long names, on a laptop's screen."""

# ruff: noqa: F811 (fixtures are imported)
import re
import signal
from itertools import product
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from movielens_assets.signals import final_scores, load_groups, rank
from movielens_assets_tests.browser import chromium, page  # noqa: F401
from movielens_assets_tests.signals.logs import write, write_run
from movielens_assets_tests.signals.pages import drawn, serving, show, until, x_range, zoom_in  # noqa: F401

pytestmark = pytest.mark.slow
WIDTH, HEIGHT = 1280, 800
LABELS = [f"lr-{lr}e-4_clip-0.{clip}" for lr, clip in product([1, 3, 5, 10, 30, 50], [1, 2, 3, 4])]


@pytest.fixture(autouse=True)
def laptop(page):
    page.set_viewport_size({"width": WIDTH, "height": HEIGHT})


def sweep(folder, count, signals="reward,loss"):
    random = np.random.default_rng(0)
    paths = [folder / f"ppo_{label}_entropy-0.01" for label in LABELS[:count]]
    for (index, path), seed in product(enumerate(paths), range(3)):
        rows = [
            f"{1000 * i},{i * (index + 5 * random.random())},{random.random() / 1000}\n" for i in range(1, 9)
        ]
        write(path / f"seed-{seed}.csv", "".join([f"steps,{signals}\n", *rows]))
    return paths


def plot_area(page):
    return page.locator(".nsewdrag").first.bounding_box()


def point_at(page, across, down):
    area = plot_area(page)
    page.mouse.move(area["x"] + across * area["width"], area["y"] + down * area["height"])


def on_screen(box):
    return min(box["x"], box["y"], WIDTH - box["x"] - box["width"], HEIGHT - box["y"] - box["height"]) >= 0


def download(page, button):
    with page.expect_download() as started:
        page.get_by_role("button", name=button).click()
    return started.value.path()


@pytest.mark.parametrize("count", [14, 24])
def test_a_sweep_keeps_its_plot_and_its_colours(page, show, tmp_path, count):
    show(sweep(tmp_path, count))
    colours = [trace["line"]["color"] for trace in drawn(page, "centre")]
    page.get_by_label("Overlay loss").check()
    assert plot_area(page)["height"] > 0.55 * HEIGHT
    assert on_screen(plot_area(page))
    assert page.locator(".legendtext").all_text_contents() == ["reward", "loss", *LABELS[:count]]
    assert page.locator("#shared").inner_text() == "all ppo_entropy-0.01"
    lines = [trace["line"] for trace in drawn(page, "centre")]
    assert (len(set(colours)), [line["color"] for line in lines]) == (count, colours * 2)
    assert [line["dash"] == "solid" for line in lines] == [True] * count + [False] * count
    for across, down in [(0.02, 0.02), (0.98, 0.98)]:
        point_at(page, across, down)
        assert on_screen(page.locator("#hover").bounding_box())


def test_an_export_names_just_the_shown_curves_on_white(page, show, tmp_path):
    page.emulate_media(color_scheme="dark")
    show(paths := sweep(tmp_path, 24))
    page.get_by_label("Overlay loss").check()
    page.get_by_label(f"Show group {paths[0].name}").uncheck()
    page.locator(".legendtoggle").nth(2).click()
    until(page, "state.muted.size === 2")
    svg = ElementTree.parse(download(page, "SVG")).getroot()

    def parts(name):
        return [node for node in svg.iter() if node.get("class") == name]

    assert [node.text for node in parts("legendtext")] == ["reward", "loss", *LABELS[2:]]
    assert ["".join(parts(name)[0].itertext()) for name in ("xtitle", "ytitle")] == ["steps", "rewardloss"]
    [legend] = parts("legend")
    last_row = float(re.findall(r"[\d.]+", parts("traces")[-1].get("transform"))[1])
    assert (
        last_row < float(legend[0].get("height")) < float(svg.get("height"))
    )  # so nothing scrolls out of it
    assert "fill: rgb(255, 255, 255)" in svg[0].get("style")
    image = pytest.importorskip("PIL.Image").open(download(page, "PNG"))
    assert image.convert("RGBA").getpixel((2, 2)) == (255, 255, 255, 255)


@pytest.mark.parametrize("joint", ["/", "_", ""])
def test_long_names_that_differ_in_the_middle(page, show, tmp_path, joint):
    words = "info learner default_policy learner_stats {} gradients before_clipping running mean_value"
    names = [words.format(part).replace(" ", joint) for part in ("actor", "critic")]
    show(sweep(tmp_path, 2, ",".join(names)))
    assert "actor" in page.locator(".ytitle").text_content()
    page.get_by_label(f"Right axis for {names[1]}").click()
    labels = [page.locator(title).text_content() for title in (".ytitle", ".y2title")]
    assert "actor" in labels[0]
    assert "critic" in labels[1]
    assert page.locator(".ytitle").bounding_box()["height"] < plot_area(page)["height"]
    assert len(set(page.locator(".legendtext").all_text_contents())) == 4
    assert on_screen(page.locator(".legend").bounding_box())
    assert page.evaluate("finals.scrollWidth <= finals.clientWidth")


def test_a_hovered_value_from_another_step_names_it(page, show, tmp_path):
    write_run(tmp_path / "dense/a.csv", range(0, 1001, 100), range(11))
    write_run(tmp_path / "sparse/a.csv", [0, 450, 1000], [20, 30, 40])
    write_run(tmp_path / "ended/a.csv", [0, 100], [1, 2])
    show([tmp_path / name for name in ("dense", "sparse", "ended")])
    point_at(page, 0.3, 0.5)
    assert page.locator("#hover header").inner_text() == "steps 300"
    rows = [" ".join(row.split()) for row in page.locator("#hover tr").all_inner_texts()]
    assert rows == ["sparse 30 n = 1 at 450", "dense 3 n = 1"]


def test_runs_of_one_value_each_are_points(page, show, tmp_path):
    for step in (2000, 2500, 3000):
        write_run(tmp_path / f"runs/{step}.csv", [step], [step / 100])
    show(tmp_path / "runs")
    [centre] = drawn(page, "centre")
    assert_allclose(
        [centre["x"], centre["y"]], [[2000, np.nan, 2500, np.nan, 3000], [20, np.nan, 25, np.nan, 30]]
    )
    assert page.locator(".subplot.xy .point").count() == 3


def test_enter_picks_the_signal_of_that_very_name(page, show, tmp_path):
    show(write(tmp_path / "a.csv", "steps,reward,actor_loss,loss,train/kl,approx_kl\n1,1,1,1,1,1\n"))
    for typed, expected in {"loss": "loss", "KL": "train/kl", "los": "actor_loss"}.items():
        page.fill("#search", typed)
        page.keyboard.press("Enter")
        assert [trace["meta"]["signal"] for trace in drawn(page, "centre")] == [expected]


def test_the_signals_of_a_single_group_differ_in_colour_too(page, show, tmp_path):
    show(sweep(tmp_path, 1))
    page.get_by_label("Overlay loss").check()
    assert len({trace["line"]["color"] for trace in drawn(page, "centre")}) == 2


def test_a_reload_or_a_link_gives_the_same_view(page, show, tmp_path):
    def view():
        page.wait_for_selector(".legendtext")
        controls = "[...document.querySelectorAll('input, select')].map(i => [i.value, i.checked])"
        ranges = "['xaxis', 'yaxis', 'yaxis2'].map(name => chart.layout[name]?.range)"
        return page.evaluate(f"JSON.stringify([chart.data, {controls}, {ranges}, scores.innerText])")

    show(paths := sweep(tmp_path, 4, "reward,a&b=c #1"))
    plain, first = page.url, view()
    page.get_by_label("Right axis for a&b").click()
    page.get_by_label(f"Show group {paths[0].name}").uncheck()
    page.get_by_label(f"Draw reward in {paths[1].name}").uncheck()
    page.get_by_label(f"Colour of {paths[2].name}").fill("#112233")
    page.select_option("#band", "ci")
    page.select_option("#baseline", paths[1].name)
    page.get_by_label("Smoothing").fill("80")
    page.get_by_label("Log y").check()
    page.get_by_role("button", name="Median").click()
    page.evaluate("document.querySelector('main').scrollTop = 0")
    zoom_in(page)
    until(page, "location.hash.includes('zoom')")
    link, changed, zoomed = page.url, view(), x_range(page)
    page.reload()
    assert (view(), x_range(page)) == (changed, zoomed)
    for address, expected in [(f"{plain}#band=x&colours=red+y&zoom=no", first), (link, changed)]:
        page.goto("about:blank")
        page.goto(address)
        assert view() == expected


def test_the_table_sorts_compares_and_saves_as_python_ranks(page, show, tmp_path):
    def column(name):
        return page.locator(f"#scores td.{name}").all_inner_texts()

    show(paths := sweep(tmp_path, 5))
    scores = [score for score in final_scores(load_groups(paths)) if score.signal == "reward"]
    page.get_by_role("button", name="IQM", exact=True).click()
    assert column("iqm") == [f"{standing.score.iqm:.4g}" for standing in rank(scores)]
    assert column("probability") == [
        "best",
        *(f"{standing.probability:.2f}" for standing in rank(scores)[1:]),
    ]

    page.select_option("#baseline", paths[2].name)
    page.get_by_label("Higher is better").first.click()
    page.locator("th[aria-sort] button").click()
    expected = rank(scores, paths[2].name, "lower")
    saved = pd.read_csv(download(page, "CSV"))
    assert saved["group"].tolist() == [standing.score.group for standing in expected]
    assert_allclose(saved[["iqm_low", "probability"]], [[s.score.iqm_low, s.probability] for s in expected])


def test_serving_waits_for_the_reward_and_notices_a_suspended_server(page, tmp_path):
    def shows(name):
        until(page, f"chart.data.some(trace => trace.meta.signal === '{name}')")

    with serving(page, tmp_path) as server:
        page.get_by_text("Waiting for logs").wait_for()
        write(tmp_path / "a.csv", "epoch,loss,reward\n1,0.5,\n")
        shows("loss")
        write(tmp_path / "a.csv", "epoch,loss,reward\n1,0.5,\n2,0.4,7\n")
        shows("reward")
        assert [(trace["x"], trace["y"]) for trace in drawn(page, "centre")] == [([2], [7])]
        for message, status in [(signal.SIGSTOP, "disconnected"), (signal.SIGCONT, "live")]:
            server.send_signal(message)
            page.locator("#live", has_text=status).wait_for()
