"""This module assembles the page as one HTML file that works offline."""

import base64
import hashlib
import html
from collections.abc import Sequence
from importlib.resources import files

from movielens_assets.signals.axes import choose_axis
from movielens_assets.signals.discovery import PathLike
from movielens_assets.signals.model import Group
from movielens_assets.signals.output import atomic_writer
from movielens_assets.signals.page_data import page_data
from movielens_assets.signals.ranking import RankingOptions

TITLE = "Training signals"
# These are joined into one script, so each can use the names of the others. The last starts the page.
_SCRIPTS = [
    "elements.js",
    "numbers.js",
    "statistics.js",
    "bootstrap.js",
    "ranking.js",
    "labels.js",
    "styles.js",
    "traces.js",
    "chart.js",
    "hover.js",
    "panels.js",
    "scores.js",
    "link.js",
    "live.js",
    "app.js",
]
_POLICY_OPENING = "default-src 'none'; script-src 'sha256-"


def _read_static(name: str) -> str:
    """Read one of the page's source files."""
    return (files("movielens_assets.signals") / "static" / name).read_text(encoding="utf-8")


def _security_policy(scripts: list[str], is_served: bool) -> str:
    """Return a policy under which the browser refuses any other script, and any request to another host."""
    digests = [base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts]
    sources = " ".join(f"'sha256-{digest}'" for digest in digests)
    policy = f"default-src 'none'; script-src {sources}; style-src 'unsafe-inline'; img-src data: blob:"
    if is_served:
        policy += "; connect-src 'self'"
    return policy


def page_opening() -> str:
    """Return the text that begins every page, and tells it from an HTML file that the user wrote."""
    before_policy, _, _ = _read_static("page.html").partition("{policy}")
    return before_policy + _POLICY_OPENING


def fill_template(data: str, title: str, version: str = "") -> str:
    """Build the HTML around the result of `page_data`. With a `version`, it asks its server for updates."""
    from plotly.offline import get_plotlyjs

    plotly = get_plotlyjs()
    script = "\n".join(['"use strict";', *map(_read_static, _SCRIPTS)])
    return _read_static("page.html").format(
        policy=_security_policy([plotly, script], is_served=bool(version)),
        title=html.escape(title),
        style=_read_static("page.css"),
        version=version,
        data=data.replace("<", "\\u003c"),
        plotly=plotly,
        script=script,
    )


def render_page(
    groups: Sequence[Group], x: str | None = None, title: str = TITLE, ranking: RankingOptions | None = None
) -> str:
    """Return the page as the text of one HTML file that works offline.

    Args:
        groups: The groups that `load_groups` returned.
        x: The axis or column on which the page opens. The default is the axis that most runs have.
        title: The page's heading.
        ranking: The signals, baseline and direction on which the page opens.

    Example:
        >>> render_page(groups, x="time", title="Learning rates")[:15]
        '<!doctype html>'
    """
    return fill_template(page_data(groups, choose_axis(groups, x), ranking), title)


def write_page(
    groups: Sequence[Group],
    path: PathLike,
    x: str | None = None,
    title: str = TITLE,
    ranking: RankingOptions | None = None,
) -> None:
    """Write the page as one HTML file that works offline.

    Args:
        groups: The groups that `load_groups` returned.
        path: The file to write or replace.
        x: The axis or column on which the page opens. The default is the axis that most runs have.
        title: The page's heading.
        ranking: The signals, baseline and direction on which the page opens.

    Example:
        >>> write_page(groups, "signals.html", ranking=RankingOptions(["entropy"], better="lower"))
    """
    page = render_page(groups, x, title, ranking)
    with atomic_writer(path) as stream:
        stream.write(page)
