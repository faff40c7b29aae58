"""Opening the signals page in a browser, and reading what it draws."""

import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest

from movielens_assets.signals import load_groups, write_page
from movielens_assets.signals.server import SignalsServer


@pytest.fixture
def show(page, tmp_path):
    def open_page(paths, group_by=(), x=None):
        write_page(load_groups(paths, group_by), tmp_path / "page.html", x)
        page.goto((tmp_path / "page.html").as_uri())
        page.wait_for_selector(".legendtext")

    return open_page


def drawn(page, role, group=None):
    """The chart's traces of one role. They are chosen in the browser, because sending points is slow."""
    script = """([role, group]) => chart.data
        .filter(({meta}) => meta.role === role && [null, meta.group].includes(group))
        .map(trace => ({...trace, x: [...trace.x], y: [...trace.y]}))"""
    return page.evaluate(script, [role, group])


def plot_area(page):
    return page.locator(".nsewdrag[data-subplot=xy]").bounding_box()


def point_at(page, across, down):
    area = plot_area(page)
    page.mouse.move(area["x"] + across * area["width"], area["y"] + down * area["height"])


def column(page, name):
    return [text.replace("\xa0", " ") for text in page.locator(f"#scores td.{name}").all_text_contents()]


def listed_groups(page):
    return page.locator("#scores td:first-child").evaluate_all("cells => cells.map(cell => cell.title)")


def x_range(page):
    return page.evaluate("chart._fullLayout.xaxis.range")


def zoom_in(page):
    box = plot_area(page)
    page.mouse.move(box["x"] + 200, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + 500, box["y"] + 250, steps=3)
    page.mouse.up()
    until(page, "chart.layout.xaxis.autorange === false")


def until(page, condition):
    page.wait_for_function(f"() => {condition}")


@contextmanager
def serving_in_thread(*arguments, **options):
    """Gives a running `SignalsServer`, which starts much sooner than the command."""
    with SignalsServer(*arguments, **options) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def serving(page, *paths):
    """Opens the page of `signals --serve`, and gives the server's process."""
    start = "from movielens_assets.cli.main import main; main()"
    arguments = [sys.executable, "-c", start, "signals", *paths, "--serve", "--port", "0"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as server:
        try:
            page.goto(next(line for line in server.stdout if line.startswith("Serving")).split()[2])
            yield server
            page.close()
        finally:
            server.kill()
