"""The docs' links lead somewhere, and so do the paths that CONTRIBUTING and the source name."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def prose_of(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!http)([^)\s]+)\)", prose_of(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    assert broken == []


def test_the_modules_that_contributing_names_exist():
    named = re.findall(r"`(\w+/[\w/]*(?:\.py|/))`", prose_of(ROOT / "CONTRIBUTING.md"))
    assert len(named) > 20
    assert [
        path
        for path in named
        if not any((base / path).exists() for base in (ROOT, ROOT / "movielens_assets"))
    ] == []


def test_the_pages_that_the_source_names_exist():
    sources = [path.read_text(encoding="utf-8") for path in ROOT.glob("movielens_assets/**/*.py")]
    named = set(re.findall(r"docs/[\w/-]+\.md", "".join(sources)))
    assert named
    assert [path for path in named if not (ROOT / path).exists()] == []
