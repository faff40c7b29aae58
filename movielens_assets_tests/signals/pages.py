"""Opening the signals page in a browser, and reading what it draws."""

import subprocess
import sys
from contextlib import contextmanager

import pytest

from movielens_assets.signals import load_groups, write_page


@pytest.fixture
def show(page, tmp_path):
    def open_page(paths):
        write_page(load_groups(paths), tmp_path / "page.html")
        page.goto((tmp_path / "page.html").as_uri())
        page.wait_for_selector(".legendtext")

    return open_page


def drawn(page, role, group=None):
    traces = page.evaluate("chart.data.map(t => ({...t, x: [...t.x], y: [...t.y], text: null}))")
    return [t for t in traces if t["meta"]["role"] == role and group in (None, t["meta"]["group"])]


def x_range(page):
    return page.evaluate("chart._fullLayout.xaxis.range")


def zoom_in(page):
    box = page.locator(".nsewdrag").first.bounding_box()
    page.mouse.move(box["x"] + 200, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + 500, box["y"] + 250, steps=3)
    page.mouse.up()
    until(page, "chart.layout.xaxis.autorange === false")


def until(page, condition):
    page.wait_for_function(f"() => {condition}")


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
