"""The Markdown files' links resolve, their messages exist, and their programs run as shown."""

import os
import re

import pytest

from harness import ROOT

FOLDERS = ["bench", "docs", "examples", "packaging", "spec", "src", "tests", "tools"]
PAGES = sorted([*ROOT.glob("*.md"), *(p for name in FOLDERS for p in (ROOT / name).rglob("*.md"))])
CODE_BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.M | re.S)


def prose(page):
    return CODE_BLOCK.sub("", page.read_text())


def links(page):
    """Gives the file and the anchor of each relative link."""
    for link in re.findall(r"\]\(([^)]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        if not re.match(r"[a-z]+:", link):
            path, _, anchor = link.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_resolves():
    broken = [
        f"{page.relative_to(ROOT)}: {os.path.relpath(target, page.parent)}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    assert set((ROOT / "docs").rglob("*.md")) - {target for target, _ in links(index)} == {index}


def test_troubleshooting_quotes_real_messages():
    code = "".join(path.read_text() for path in (ROOT / "src").rglob("*.c"))
    code = re.sub(r'"\s+"', "", code)  # joins a literal that spans lines
    cells = re.findall(r"^\| (`.*?) \|", prose(ROOT / "docs/guides/troubleshooting.md"), re.M)
    quotes = [text.strip() for cell in cells for _, text in re.findall(r"(`+)(.+?)\1", cell)]
    assert quotes
    assert [quote for quote in quotes if quote not in code] == []


def apply_diff(source, diff):
    lines = diff.splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] == sign) for sign in "-+")
    assert old in source.read_text()
    source.write_text(source.read_text().replace(old, new))


def replay(weft, session):
    """Runs each `$ command`. Its output must have the lines below it; `...` stands for any text."""
    path = {"PATH": f"{weft.build}/bin:{os.environ['PATH']}"}
    for step in re.split(r"^\$ ", session, flags=re.M)[1:]:
        command, *lines = step.splitlines()
        complains = any(line.startswith("weft:") for line in lines)
        result = weft.run("sh", "-c", command, env=path, status=None if complains else 0)
        for line in lines:
            pattern = ".*".join(map(re.escape, line.split("...")))
            assert re.search(f"^{pattern}$", result.stdout + result.stderr, re.M), command


@pytest.mark.plain
@pytest.mark.parametrize(
    ("page", "name"), [("README.md", "sum.c"), ("docs/guides/tutorial.md", "ring.c")]
)
def test_the_program_runs_as_shown(weft, page, name):
    blocks = CODE_BLOCK.findall((ROOT / page).read_text())
    assert "console" in dict(blocks)
    for language, text in blocks:
        if language == "c":
            (weft.scratch / name).write_text(text)
        elif language == "diff":
            apply_diff(weft.scratch / name, text)
        elif language == "console":
            replay(weft, text)
