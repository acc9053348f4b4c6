"""The manual's pages are current, and their links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text_of(page):
    return page.read_text(encoding="utf-8")


def anchors(page):
    titles = re.findall(r"^#+ (.*)", text_of(page), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_the_api_page_is_current():
    written = runpy.run_path(str(ROOT / "docs/tools/write_api.py"))["page"]()
    is_current = text_of(ROOT / "docs/api.md") == written
    assert is_current, "Run: python docs/tools/write_api.py"


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", text_of(page)):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, path, anchor))
    assert broken == []


@pytest.mark.parametrize("name", ["choosing", "dbscan", "kmeans", "migration"])
def test_a_pages_code_runs(name):
    blocks = re.findall(r"^```python\n(.*?)^```", text_of(ROOT / f"docs/{name}.md"), re.M | re.S)
    names = {}
    exec("\n".join(blocks), names)
    assert names["labels"].max() > 0
