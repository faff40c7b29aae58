"""The page with many groups and long names, on a laptop's screen."""

# ruff: noqa: F811 (fixtures are imported)
import re
import signal
from itertools import combinations, product
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from movielens_assets.signals import final_scores, load_groups, rank
from movielens_assets_tests.browser import chromium, page  # noqa: F401
from movielens_assets_tests.signals.logs import write, write_run
from movielens_assets_tests.signals.pages import (
    column,
    drawn,
    listed_groups,
    plot_area,
    point_at,
    serving,
    show,  # noqa: F401
    until,
    x_range,
    zoom_in,
)
from movielens_assets_tests.signals.references import scipy_chance

pytestmark = pytest.mark.slow
WIDTH, HEIGHT = 1280, 800
LABELS = [f"ppo_lr-{lr}e-4_clip-0.{clip}" for lr, clip in product([1, 3, 5, 10, 30, 50], [1, 2, 3, 4])]


@pytest.fixture(autouse=True)
def laptop(page):
    page.set_viewport_size({"width": WIDTH, "height": HEIGHT})


def sweep(folder, count, signals="reward,loss"):
    random = np.random.default_rng(0)
    paths = [folder / f"{label}_entropy-0.01" for label in LABELS[:count]]
    for (index, path), seed in product(enumerate(paths), range(3)):
        rows = [
            f"{1000 * i},{i * (index + 5 * random.random())},{random.random() / 1000}\n" for i in range(1, 9)
        ]
        write(path / f"seed-{seed}.csv", "".join([f"steps,{signals}\n", *rows]))
    return paths


def overlapping(page, selectors):
    """The pairs among these elements whose boxes overlap."""
    script = "selectors => selectors.map(s => document.querySelector(s).getBoundingClientRect().toJSON())"
    boxes = dict(zip(selectors, page.evaluate(script, selectors), strict=True))
    return [
        (first, second)
        for (first, a), (second, b) in combinations(boxes.items(), 2)
        if a["left"] < b["right"]
        and b["left"] < a["right"]
        and a["top"] < b["bottom"]
        and b["top"] < a["bottom"]
    ]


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
    assert page.locator("#shared").inner_text() == "all entropy-0.01"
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
    show(paths := sweep(tmp_path, 5))
    scores = [score for score in final_scores(load_groups(paths)) if score.signal == "reward"]
    page.get_by_role("button", name="Mean", exact=True).click()
    assert column(page, "mean") == [f"{mean:.4g}" for mean in sorted((s.mean for s in scores), reverse=True)]
    page.get_by_role("button", name="IQM", exact=True).click()
    assert column(page, "iqm") == [f"{standing.score.iqm:.4g}" for standing in rank(scores)]
    assert column(page, "probability") == [
        "best",
        *(f"{standing.probability:.2f}" for standing in rank(scores)[1:]),
    ]

    page.select_option("#baseline", paths[2].name)
    page.get_by_label("Higher is better").first.click()
    expected = rank(scores, paths[2].name, "lower")
    saved = pd.read_csv(download(page, "CSV"))
    assert saved["group"].tolist() == [standing.score.group for standing in expected]
    assert_allclose(
        saved[["iqm_low", "probability", "probability_low", "probability_high"]],
        [[s.score.iqm_low, s.probability, s.probability_low, s.probability_high] for s in expected],
    )
    page.locator("th[aria-sort] button").click()
    assert listed_groups(page) == saved["group"].tolist()[::-1]


def test_a_table_of_24_groups_opens_ranked_and_keeps_its_headings_in_view(page, show, tmp_path):
    show(paths := sweep(tmp_path, 24))
    expected = rank(score for score in final_scores(load_groups(paths)) if score.signal == "reward")
    assert listed_groups(page) == [standing.score.group for standing in expected]
    assert page.locator("#scores td:has(mark:visible)").get_attribute("title") == expected[0].score.group
    assert [interval.split(" to ")[-1] for interval in column(page, "probability_low")[1:]] == [
        f"{standing.probability_high:.2f}" for standing in expected[1:]
    ]
    headings = page.locator("#scores th")
    assert on_screen(headings.last.bounding_box())
    page.evaluate("document.querySelector('main').scrollTop = 1e6")
    assert page.locator("#scores tbody tr").first.bounding_box()["y"] < 0
    assert on_screen(headings.first.bounding_box())


def test_the_page_draws_the_resamples_that_scipy_draws(page, show, tmp_path):
    show(sweep(tmp_path, 1))
    random = np.random.default_rng(0)
    for own, other in [(2, 3), (7, 5), (30, 24)]:
        a, b = random.integers(0, 20, own).tolist(), random.integers(0, 20, other).tolist()
        found = page.evaluate("([a, b]) => chanceOfExceeding(a, b, data.bootstrap)", [a, b])
        assert_allclose([found["value"], found["low"], found["high"]], scipy_chance(a, b))


def test_labels_are_true_and_keep_the_names_of_settings_whole(page, show, tmp_path):
    names = ["actor_small_critic_large", "actor_large_critic_small"]
    for name, size in zip(names, [4000, 8000], strict=True):
        write_run(tmp_path / name / "log.csv", [0, 1], [0, size])
        write(tmp_path / name / "params.json", f'{{"train_batch_size_per_learner": {size}, "lr": 0.1}}')
    paths = [tmp_path / name for name in names]
    sizes = ["train_batch_size_per_learner=4000", "train_batch_size_per_learner=8000"]
    for group_by, labels, shared in [
        ((), names, ""),
        (["train_batch_size_per_learner", "lr"], sizes, "all lr=0.1"),
    ]:
        show(paths, group_by)
        assert page.locator("#groups .name").all_text_contents() == labels
        assert page.locator(".legendtext").all_text_contents() == [f"{label} (1 run)" for label in labels]
        assert page.locator("#shared").text_content() == shared

    cases = {
        ("lr-1e-4_batch_size-32", "lr-1e-4_batch_size-64"): (["batch_size-32", "batch_size-64"], "lr-1e-4"),
        ("lr_1_l2_weight_0.1", "lr_1_l2_weight_0.5"): (["l2_weight_0.1", "l2_weight_0.5"], "lr_1"),
        ("in_64_out_32_in_16", "in_16_out_32_in_64"): (["in_64_in_16", "in_16_in_64"], "out_32"),
        ("sizes=[64, 64], lr=1", "sizes=[64, 32], lr=1"): (["sizes=[64, 64]", "sizes=[64, 32]"], "lr=1"),
        ("long_baseline_v1", "long_baseline_v1_tuned"): (["long_baseline_v1", "long_baseline_v1_tuned"], ""),
    }
    script = "names => { const {labels, shared} = groupLabels(names); return [[...labels.values()], shared] }"
    for given, expected in cases.items():
        assert tuple(page.evaluate(script, list(given))) == expected


def test_a_long_caption_and_a_legend_of_two_rows_overlap_nothing(page, show, tmp_path):
    common = "_".join(f"hidden_units_in_layer-{layer}" for layer in range(8))
    paths = [tmp_path / f"{common}_train_batch_size_per_learner-{size}" for size in (1000, 2000)]
    for path, length in product(paths, (5, 8)):
        write(path / f"{length}.csv", "steps,reward,loss\n" + "".join(f"{i},{i},1\n" for i in range(length)))
    show(paths)
    page.get_by_label("Right axis for loss").click()
    point_at(page, 0.5, 0.5)  # This shows Plotly's buttons.
    assert len({entry.bounding_box()["y"] for entry in page.locator(".legendtext").all()}) > 1
    assert page.locator("#caption").bounding_box()["height"] > 24
    parts = [".legend", ".nsewdrag[data-subplot=xy]", ".ytitle", ".y2title"]
    assert overlapping(page, ["#caption", "#export", ".modebar", *parts]) == []

    caption = page.locator("#caption").text_content()
    page.goto(download(page, "SVG").rename(tmp_path / "export.svg").as_uri())
    assert page.locator(".gtitle").text_content() == caption
    assert overlapping(page, [".gtitle", ".legend", ".xy .gridlayer", ".ytitle", ".y2title"]) == []
    title = page.locator(".gtitle").bounding_box()
    assert title["height"] > 24
    assert min(title["x"], title["y"], 1200 - title["x"] - title["width"]) >= 0


def test_serving_waits_for_the_folder_and_the_reward_and_notices_a_suspended_server(page, tmp_path):
    def shows(name):
        until(page, f"chart.data.some(trace => trace.meta.signal === '{name}')")

    with serving(page, tmp_path / "runs", "--better", "lower") as server:
        page.get_by_text("Waiting for logs").wait_for()
        assert page.locator("#warnings li").inner_text() == "runs: this folder doesn't exist yet."
        write(tmp_path / "runs/a.csv", "epoch,loss,reward\n1,0.5,\n")
        shows("loss")
        write(tmp_path / "runs/a.csv", "epoch,loss,reward\n1,0.5,\n2,0.4,7\n")
        shows("reward")
        assert [(trace["x"], trace["y"]) for trace in drawn(page, "centre")] == [([2], [7])]
        assert page.locator("#scores .direction").get_attribute("value") == "lower"
        for message, status in [(signal.SIGSTOP, "disconnected"), (signal.SIGCONT, "live")]:
            server.send_signal(message)
            page.locator("#live", has_text=status).wait_for()
