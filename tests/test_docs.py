"""What the Markdown pages link to or cite exists."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/*.md")])
SOURCE_FOLDERS = ("operator", "worker_image", "tests", "benchmarks", "examples", "helm")
# Elsewhere, a folder such as `data/` is the reader's own.
PAGES_ABOUT_SOURCE = ("CONTRIBUTING.md", "architecture.md", "shuffle.md")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


def is_source_path(page, word):
    # A name that starts with `_`, such as `_temporary/`, is an example of a job's file.
    if not re.fullmatch(r"(?!_)[\w./-]+", word):
        return False
    if word.endswith((".py", ".c")) or ("/" in word and word.split("/")[0] in SOURCE_FOLDERS):
        return True
    return word.endswith("/") and page.name in PAGES_ABOUT_SOURCE


@pytest.fixture(scope="module")
def source_paths():
    below = (path for folder in SOURCE_FOLDERS for path in (ROOT / folder).rglob("*"))
    return [f"/{path.relative_to(ROOT)}" for path in (*ROOT.iterdir(), *below)]


@each_page
def test_links_and_anchors_exist(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))
    assert [link for link in links if not leads_somewhere(page, link)] == []


@each_page
def test_cited_source_paths_exist(page, source_paths):
    """A page may leave out the start of a path, as in `master/scheduler.py`."""
    words = " ".join(re.findall(r"`([^`]+)`", prose(page))).split()
    cited = {word.removeprefix("../").rstrip("/") for word in words if is_source_path(page, word)}
    missing = [end for end in cited if not any(path.endswith(f"/{end}") for path in source_paths)]
    assert missing == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"/{page.name})" not in readme] == []
