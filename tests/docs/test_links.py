"""What the README and docs/ point to exists: pages, headings and files of the source."""
import re

import pytest

from harness import ROOT

PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md")])
FENCED_CODE = re.compile(r"^( *)```.*?^\1```$", re.M | re.S)
RELATIVE_LINK = re.compile(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)")
SOURCE_PATH = re.compile(r"(?<![\w/.-])(?:\./)?((?:core|store|protocol|server|clients|tests|docs)/[\w./*-]*)")


def prose_of(page):
    return FENCED_CODE.sub("", page.read_text("utf-8"))


def links_of(page):
    """(file, anchor) of each relative link."""
    found = RELATIVE_LINK.findall(re.sub(r"`[^`\n]*`", "", prose_of(page)))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def broken_links(page):
    return [
        (file.name, anchor)
        for file, anchor in links_of(page)
        if not file.exists() or (anchor and anchor not in anchors_of(file))
    ]


def missing_paths(page):
    """A part of a path that is in capitals, such as TARGET, stands for any name."""
    paths = [path.rstrip("./") for path in SOURCE_PATH.findall(page.read_text("utf-8"))]
    return [path for path in paths if not any(ROOT.glob(re.sub(r"\b[A-Z]{2,}\b", "*", path)))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    assert broken_links(page) == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_paths_of_the_source_exist(page):
    assert missing_paths(page) == []


def test_the_readme_leads_to_every_page():
    linked = {file for file, _ in links_of(ROOT / "README.md")}
    assert [page.name for page in ROOT.glob("docs/**/*.md") if page.resolve() not in linked] == []


def test_what_is_broken_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# Top\n[a](#top) [b](#code) [c](gone.md) `core/base`, `core/gone.c`.\n```sh\n# code\n```\n")
    assert broken_links(page) == [("page.md", "code"), ("gone.md", "")]
    assert missing_paths(page) == ["core/gone.c"]
