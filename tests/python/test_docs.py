"""Runs the examples of the README and the manual; the Python ones of a page as one script."""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^( *)```python *\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
ALL_PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
PAGES = [page for page in ALL_PAGES if "```python" in page.read_text("utf-8")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text("utf-8")
    blocks = list(BLOCK.finditer(text))
    assert len(blocks) == len(re.findall(r"^ *```python", text, re.MULTILINE))
    namespace = {"__name__": "__main__"}
    for block in blocks:
        lines_before = "\n" * text.count("\n", 0, block.start(2))  # So tracebacks cite the page.
        exec(compile(lines_before + textwrap.dedent(block[2]), page, "exec"), namespace)


IDIOMS = (ROOT / "docs/idioms.md").read_text("utf-8")
IDIOM_ARRAYS = "".join(block[2] for block in BLOCK.finditer(IDIOMS))
ROWS = [line for line in IDIOMS.splitlines() if line.startswith("| `")]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.split("`")[1])
def test_each_idiom_equals_ours(row):
    """Both sides start from the page's arrays. They must give, and leave behind, the same."""
    outcomes = []
    for code in re.fullmatch(r"\| `(.+?)` \| `(.+?)` \|.*", row).groups():
        namespace = {}
        exec(IDIOM_ARRAYS, namespace)
        try:
            result = eval(code, namespace)
        except SyntaxError:  # An assignment.
            result = exec(code, namespace)
        outcomes.append((result, [namespace[name].tolist() for name in ("x", "t")]))
    (theirs, their_arrays), (ours, our_arrays) = outcomes
    assert our_arrays == their_arrays
    if isinstance(theirs, pd.Series | pd.DataFrame):
        theirs = theirs.to_numpy()
    if theirs is not None:
        assert (type(ours), ours.tolist()) == (type(theirs), theirs.tolist())


def prose_of(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_to_files_and_headings():
    links = [
        (page, link)
        for page in ALL_PAGES
        for link in re.findall(r"\]\(([^):]+)\)", re.sub(r"`[^`]*`", "", prose_of(page)))
    ]
    assert len(links) > len(ALL_PAGES)
    broken = []
    for page, link in links:
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(f"{page.name}: {link}")
    assert not broken


def blocks_of(page, language):
    text = (ROOT / "docs" / page).read_text("utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def run_shell(script, folder):
    command = f'indexjit() {{ "{sys.executable}" -m indexjit "$@"; }}\n{script}'
    subprocess.run(["bash", "-ec", command], cwd=folder, check=True)


def test_the_command_lines_run(tmp_path):
    (script,) = blocks_of("cli.md", "sh")
    run_shell(script, tmp_path)


def test_the_export_page_builds_with_its_own_declarations_and_options(tmp_path):
    (script,) = blocks_of("export.md", "sh")
    declarations, options = blocks_of("export.md", "c")
    call = "return take_rows(NULL, NULL, NULL, 0, 0, &options);"
    program = f'#include "take_rows.h"\n{declarations}int main(void) {{\n{options}{call}\n}}\n'
    (tmp_path / "main.c").write_text(program)
    run_shell(script + "./a.out", tmp_path)
