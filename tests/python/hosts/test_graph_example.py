"""examples/train_graph_network.py learns as plain PyTorch does, and the same on every run."""

import runpy
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[3] / "examples" / "train_graph_network.py"


def test_training_matches_pytorch_and_itself(capsys):
    example = runpy.run_path(str(EXAMPLE), run_name="__main__")
    assert "accuracy" in capsys.readouterr().out
    (ours, accuracy), (again, _), (theirs, _) = (
        example["train"](example["karate_club"](), example[name])
        for name in ("with_indexjit", "with_indexjit", "with_pytorch")
    )
    assert ours == again
    assert ours == pytest.approx(theirs, rel=1e-4, abs=1e-6)
    assert ours[-1] < ours[0] / 10
    assert accuracy > 0.85
