"""The demo and the rivers example give right results, and print and draw what the manual shows."""

import heapq
import importlib.util
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).parents[2]


def load(name):
    spec = importlib.util.spec_from_file_location(name, ROOT / "examples" / f"{name}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture
def demo():
    """The demo, with a clock that runs nothing and makes each lead 2.5."""
    module = load("demo")
    times = iter([2e-5, 5e-5] * len(module.JOBS))
    module.seconds = lambda call: next(times)
    return module


def test_the_demo_opens_with_a_table_of_leads_and_prints_no_plans(demo, capsys):
    demo.main([])
    table, rest = capsys.readouterr().out.split("\n\n")
    heading, *rows = table.splitlines()
    assert heading.split() == ["Job", "indexjit", "NumPy", "Lead"]
    assert [row.split()[-5:] for row in rows] == [["20.0", "us", "50.0", "us", "2.5x"]] * 5
    assert "by group" in table
    assert "strategy:" not in rest


def test_the_demo_prints_each_plan_when_asked(demo, capsys):
    demo.main(["--plans"])
    assert len(re.findall(r"^ +destination: ", capsys.readouterr().out, re.MULTILINE)) == 5


def test_the_demo_fails_on_a_wrong_result(demo):
    job = demo.block_table()
    demo.JOBS = [lambda: job._replace(ours=lambda: job.ours() + 1)]
    with pytest.raises(SystemExit, match="differs from NumPy's"):
        demo.main([])


def test_the_demo_times_one_call():
    assert 0 < load("demo").seconds(lambda: None) < 1e-3


def flood_from_the_edge(terrain):
    """The water's levels by another method: Dijkstra's, rising from the lowest exit."""
    level = terrain.ground.tolist()
    waiting, steps = set(terrain.inner.tolist()), terrain.step.tolist()
    front = sorted((height, cell) for cell, height in enumerate(level) if cell not in waiting)
    while front:
        height, cell = heapq.heappop(front)
        for neighbour in waiting.intersection(cell + step for step in steps):
            waiting.remove(neighbour)
            level[neighbour] = max(level[neighbour], height + 1)
            heapq.heappush(front, (level[neighbour], neighbour))
    return np.array(level)


@pytest.fixture(scope="module")
def rivers():
    """The example, its terrain, and its water levels, which are slow and so are found once."""
    module = load("trace_rivers")
    terrain = module.load_terrain()
    return module, terrain, module.fill_hollows(terrain)


def test_rivers_flow_as_plain_loops_say(rivers):
    module, terrain, level = rivers
    assert np.array_equal(level, flood_from_the_edge(terrain))

    neighbours = terrain.inner[:, None] + terrain.step
    slopes = (level[terrain.inner, None] - level[neighbours]) / terrain.distance
    below = np.full(len(level), -1)
    below[terrain.inner] = terrain.inner + terrain.step[slopes.argmax(1)]
    assert np.array_equal(module.find_downstream(terrain, level), below)

    rising = [(cell, below[cell]) for cell in np.argsort(level) if below[cell] >= 0]
    count, outlet = np.ones(len(level), int), np.arange(len(level))
    for cell, next_cell in rising:
        outlet[cell] = outlet[next_cell]
    for cell, next_cell in reversed(rising):
        count[next_cell] += count[cell]
    assert np.array_equal(module.find_outlets(below), outlet)
    assert np.array_equal(module.count_upstream(below), count)


def test_rivers_prints_and_draws_what_its_page_shows(rivers, tmp_path, monkeypatch, capsys):
    module, _, level = rivers
    monkeypatch.setattr(module, "fill_hollows", lambda terrain: level)
    monkeypatch.chdir(tmp_path)
    module.main(["rivers.png"])
    page = ROOT / "docs/recipes/rivers.md"
    assert f"```text\n{capsys.readouterr().out}```" in page.read_text("utf-8")
    with Image.open("rivers.png") as drawn, Image.open(page.with_suffix(".png")) as shown:
        assert np.array_equal(drawn.convert("RGB"), shown.convert("RGB"))
