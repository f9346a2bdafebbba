"""The examples in the manual of each release, each in a process of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def files(pattern):
    found = sorted(HERE.glob(f"*/manual/{pattern}"))
    assert found
    return pytest.mark.parametrize("file", found, ids=lambda f: f"{f.parts[-3]}/{f.name}")


def run(command, folder):
    environment = os.environ | {"INDEXJIT_CACHE_DIR": str(folder / "cache")}
    subprocess.run(command, cwd=folder, env=environment, check=True)


@files("*.py")
def test_python_examples_run(file, tmp_path):
    # Not as a script, or its neighbour jax.py would hide the package.
    code = f"import runpy; runpy.run_path({str(file)!r}, run_name='__main__')"
    run([sys.executable, "-c", code], tmp_path)


@files("*.sh")
def test_command_lines_run(file, tmp_path):
    shutil.copy(file.with_name("main.c"), tmp_path)
    command = f'indexjit() {{ "{sys.executable}" -m indexjit "$@"; }}\n{file.read_text()}'
    run(["bash", "-ec", command], tmp_path)


def outcome(code, setup):
    """What an idiom gives, and what it leaves in the two arrays that idioms write to."""
    names = {}
    exec(setup, names)
    try:
        result = eval(code, names)
    except SyntaxError:  # An assignment.
        result = exec(code, names)
    return result, names["x"].tolist(), names["t"].tolist()


@files("idioms.tsv")
def test_each_idiom_equals_ours(file):
    setup = file.with_suffix(".py").read_text()
    for row in file.read_text().splitlines():
        (theirs, *their_arrays), (ours, *our_arrays) = (outcome(c, setup) for c in row.split("\t"))
        assert our_arrays == their_arrays, row
        if theirs is not None:
            assert (type(ours), ours.tolist()) == (type(theirs), theirs.tolist()), row
