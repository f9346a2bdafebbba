"""Runs the Python examples of the README and the manual, each page as one script."""

import re
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^( *)```python *\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text("utf-8")
]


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
ROWS = [line for line in IDIOMS.splitlines() if line.startswith("| `")]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.split("`")[1])
def test_each_idiom_equals_ours(row):
    """Both sides start from the page's arrays. They must give, and leave behind, the same."""
    outcomes = []
    for code in re.fullmatch(r"\| `(.+?)` \| `(.+?)` \|.*", row).groups():
        namespace = {}
        exec(BLOCK.search(IDIOMS)[2], namespace)
        try:
            result = eval(code, namespace)
        except SyntaxError:  # An assignment.
            result = exec(code, namespace)
        outcomes.append((result, [namespace[name].tolist() for name in ("x", "t")]))
    (theirs, their_arrays), (ours, our_arrays) = outcomes
    assert our_arrays == their_arrays
    if theirs is not None:
        assert (type(ours), ours.tolist()) == (type(theirs), theirs.tolist())
