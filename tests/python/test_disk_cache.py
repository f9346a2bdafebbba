"""The disk cache as separate processes see it."""

import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import indexjit as ij

JOB = """
import json, numpy as np, indexjit as ij
rng = np.random.default_rng(0)
i, v = rng.integers(0, 5, 200), rng.standard_normal(200, np.float32)
dx = ij.at(np.zeros(5, np.float32))[i].grad(v)
np.testing.assert_allclose(dx, np.bincount(i, v), rtol=1e-4)
info = ij.cache_info()
print(json.dumps(dict(compiles=info.compiles, loads=info.disk_hits, bits=dx.tobytes().hex())))
"""


def start(cache, cwd=None, **variables):
    chosen = {"INDEXJIT_TIER": "jit", "INDEXJIT_CACHE_DIR": cache, **variables}
    env = {k: str(v) for k, v in {**os.environ, **chosen}.items() if v is not None}
    return subprocess.Popen([sys.executable, "-c", JOB], env=env, cwd=cwd, stdout=subprocess.PIPE)


def finish(process):
    output, _ = process.communicate(timeout=120)
    assert process.returncode == 0
    return json.loads(output)


def run(cache, **settings):
    return finish(start(cache, **settings))


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first") / "cache"
    outcome = run(folder)
    assert outcome["compiles"] > 0
    assert outcome["loads"] == 0
    return folder, outcome


@pytest.fixture
def cold(first):
    return first[1]


@pytest.fixture
def warm(cold):
    return {**cold, "compiles": 0, "loads": cold["compiles"]}


@pytest.fixture
def filled(first, tmp_path):
    return shutil.copytree(first[0], tmp_path / "cache")


def test_a_second_process_compiles_nothing(filled, warm):
    assert run(filled) == warm


def test_a_small_call_gives_the_same_bits_with_its_kernel_on_disk(filled, cold):
    assert run(filled, INDEXJIT_TIER="auto") == {**cold, "compiles": 0}


def test_truncated_entries_are_replaced(filled, cold, warm):
    for entry in filled.iterdir():
        os.truncate(entry, entry.stat().st_size // 2)
    assert run(filled) == cold
    assert run(filled) == warm


def test_another_cpu_level_gets_its_own_entries(filled):
    level = "x86-64" if platform.machine() == "x86_64" else "generic"
    assert run(filled, INDEXJIT_CPU=level)["loads"] == 0


def test_another_build_gets_its_own_entries(filled, cold, tmp_path):
    package = shutil.copytree(Path(ij.__file__).parent, tmp_path / "other" / "indexjit")
    extension = package / Path(ij._core.__file__).name
    notes = subprocess.check_output(["readelf", "--notes", extension], text=True)
    build_id = bytes.fromhex(notes.partition("Build ID: ")[2].split()[0])
    extension.write_bytes(extension.read_bytes().replace(build_id, build_id[::-1]))
    assert run(filled, PYTHONPATH=package.parent) == cold


def test_racing_processes_leave_one_entry_for_each_kernel(tmp_path, cold, warm):
    for process in [start(tmp_path / "cache") for _ in range(4)]:
        assert finish(process)["bits"] == cold["bits"]
    assert len(list((tmp_path / "cache").iterdir())) == cold["compiles"]
    assert run(tmp_path / "cache") == warm


def test_the_first_write_trims_an_overgrown_folder(tmp_path, cold, warm):
    for number in range(40):
        with open(tmp_path / f"{number:016x}.kernel", "wb") as stale:
            stale.truncate(4 << 20)
        os.utime(stale.name, (number, number))
    assert run(tmp_path) == cold
    assert sum(entry.stat().st_size for entry in tmp_path.iterdir()) < 128 << 20
    assert run(tmp_path) == warm


def test_an_unusable_folder_costs_only_a_compile(tmp_path, cold):
    (tmp_path / "file").touch()
    assert run(tmp_path / "file" / "cache") == cold


@pytest.mark.parametrize(
    ("cache", "xdg", "expected"),
    [(None, "{}/xdg", {"xdg/indexjit"}), (None, "xdg", {".cache/indexjit"}), ("", None, set())],
)
def test_the_environment_chooses_the_folder(tmp_path, cache, xdg, expected):
    run(cache, cwd=tmp_path, HOME=tmp_path, XDG_CACHE_HOME=xdg and xdg.format(tmp_path))
    folders = {str(entry.parent.relative_to(tmp_path)) for entry in tmp_path.rglob("*.kernel")}
    assert folders == expected
