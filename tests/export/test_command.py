"""The `indexjit` command, as an executable and from the Python package."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import indexjit as ij

EXECUTABLE = [Path(__file__).parents[2] / "build" / "cli" / "indexjit"]
MODULE = [sys.executable, "-m", "indexjit"]
TAKE = ["x[i]", "--arg", "x:f32[rows,256]", "--arg", "i:i64[n]"]


def command(*arguments, program=EXECUTABLE, status=0, stdin="", **variables):
    done = subprocess.run(
        [*program, *arguments],
        input=stdin,
        capture_output=True,
        text=True,
        env=os.environ | variables,
    )
    assert done.returncode == status, done.stderr
    assert (done.stdout if status else done.stderr) == ""
    return done.stderr if status else done.stdout


@pytest.mark.parametrize("program", [EXECUTABLE, MODULE], ids=["executable", "module"])
def test_info_reports_the_settings_in_force(program, tmp_path):
    lines = command(
        "info", program=program, INDEXJIT_NUM_THREADS="3", INDEXJIT_CACHE_DIR=str(tmp_path)
    ).splitlines()
    assert lines[0] == f"indexjit {ij.__version__}"
    assert {"threads: 3", f"cache folder: {tmp_path}"} <= set(lines)
    assert {"LLVM", "CPU", "CPU features", "CUDA"} <= {line.partition(":")[0] for line in lines}
    assert "INDEXJIT_NUM_THREADS" in command(
        "info", program=program, status=1, INDEXJIT_NUM_THREADS="x"
    )


@pytest.mark.parametrize("program", [EXECUTABLE, MODULE], ids=["executable", "module"])
def test_export_writes_what_plan_export_does(program, tmp_path):
    flags = "--mode=FILL --fill-value -2.5 --no-wrap-negative --dialect torch --ordered"
    flags += " --duplicates sorted --name f --out"
    command("export", *TAKE, *flags.split(), tmp_path / "command", program=program)
    options = {"dialect": "torch", "ordered": True, "duplicates": "sorted"}
    plan = ij.compile("x[i]", mode="fill", fill_value=-2.5, wrap_negative=False, **options)
    plan.export("f", TAKE[2::2], tmp_path / "python")
    for name in ("f.h", "libf.a"):
        assert (tmp_path / "command" / name).read_bytes() == (
            tmp_path / "python" / name
        ).read_bytes()


def test_explain_shows_each_stage():
    plan = command("explain", *TAKE[1:], TAKE[0])
    assert "for p0 < n, p1 < 256:" in plan
    assert "lookup(t0 < rows, raise)" in plan
    assert "define i64 @kernel" in command("explain", *TAKE, "--stage", "source")
    narrow = [word.replace("256", "16") for word in TAKE]  # Wider rows go to memcpy.
    assembly = command("explain", *narrow, "--stage=asm", "--triple=aarch64-linux-gnu")
    assert re.search(r"\tld[pr]\tq\d", assembly)


def test_explain_lists_temporaries_requirements_and_strategies():
    types = ["--arg=x:f32[r]", "--arg=m:bool[k]", "--arg=v:f32[n]"]
    plan = command("explain", "--file", "-", *types, stdin="x[m] += v\r\n")
    assert "temporary: positions0, int64 (k,) at most\nrequires: (k == r)" in plan
    assert "strategy: one of direct, owned" in plan


@pytest.mark.parametrize(
    ("given", "shown"), [("-inf", "-inf"), ("NaN", "nan"), ("True", "1+0j"), ("1e3-2j", "1000-2j")]
)
def test_a_fill_value_is_spelled_as_in_python(given, shown):
    flags = ["--arg=x:c128[n]", "--mode=fill", f"--fill-value={given}"]
    assert f"complex128 = {shown}" in command("explain", "x[[1]]", *flags)


def test_cache_counts_and_clears_entries(tmp_path):
    variables = {"INDEXJIT_CACHE_DIR": str(tmp_path / "cache"), "INDEXJIT_TIER": "jit"}
    assert "holds: 0 entries" in command("cache", **variables)
    script = "import indexjit, numpy; indexjit.at(numpy.ones(3))[[1, 2]].get()"
    command("-c", script, program=[sys.executable], **variables)
    assert "holds: 1 entry" in command("cache", **variables)
    assert "cleared: 1 entry" in command("cache", "--clear", **variables)
    assert "holds: 0 entries" in command("cache", **variables)
    assert "cache folder: off" in command("cache", "--clear", INDEXJIT_CACHE_DIR="")


def test_help_lists_commands_flags_and_an_example():
    assert all(name in command("--help") for name in ("info", "explain", "export", "cache"))
    assert all(word in command("export", "--help") for word in ("--duplicates", "Example:", "bf16"))
    assert command("--version") == f"indexjit {ij.__version__}\n"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "Usage: indexjit"),
        (["exprot"], 2, "exprot"),
        (["explain"], 2, "The plan's text, or --file, is required"),
        (["export", *TAKE], 2, "--name is required"),
        (["explain", *TAKE, "--mode", "clamp"], 2, "{raise,wrap,clip,fill}"),
        (["explain", *TAKE, "--fill-value", "1,5"], 1, "must be a number"),
        (["explain", "x[i", *TAKE[1:]], 1, "    x[i\n       ^"),
        (["explain", "x", "--arg", "x:flaot[3]"], 1, "unknown dtype 'flaot'"),
        (["explain", "--file", "missing.txt"], 1, "can't read missing.txt: No such file"),
    ],
)
def test_errors_name_their_cause(arguments, status, message):
    assert message in command(*arguments, status=status)
