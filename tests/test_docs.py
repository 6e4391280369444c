import re
import runpy
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]


def test_the_reference_is_current():
    for name, text in runpy.run_path(str(ROOT / "docs/reference/generate.py"))["pages"]().items():
        assert (ROOT / "docs/reference" / name).read_text() == text, "run `make reference`"


def test_every_setting_is_explained():
    assert not re.findall(r".*\|  \|$", (ROOT / "docs/reference/settings.md").read_text(), re.M)


def test_every_test_that_guards_against_a_fault_exists():
    rows = re.findall(r"^\|(?! Fault |-).*", (ROOT / "docs/faults.md").read_text(), re.M)
    assert rows
    for row in rows:
        named = re.findall(r"`([^`]+)::([^`]+)`", row)
        assert named, row
        for file, test in named:
            source = (ROOT / "tests" / file).read_text()
            assert re.search(rf"^(async )?def {test}\(", source, re.M), (file, test)


def test_every_link_leads_somewhere_and_every_page_is_linked():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    linked = set()
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            linked.add(target := (page.parent / path).resolve() if path else page)
            assert target.exists(), (page, path)
            assert not anchor or anchor in anchors(target), (page, path, anchor)
    assert set(PAGES[1:]) <= linked
