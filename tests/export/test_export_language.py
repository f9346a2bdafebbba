"""Functions, groupings, reductions and longer plans in exports."""

import functools

import numpy as np
import pytest
from export_cases import check_language
from exports import INDEX_ERROR, VALUE_ERROR, Export, failure_of
from language_cases import EXACT, ROUNDED


@pytest.mark.parametrize(("text", "options"), EXACT + ROUNDED)
def test_an_export_gives_what_its_plan_gives(tmp_path, text, options):
    check_language(functools.partial(Export, tmp_path), text, options, (text, options) in EXACT)


def test_bad_offsets_and_labels_are_errors_that_change_nothing(tmp_path):
    types = ["y:f32[k]", "v:f32[n]", "ptr:i64[ends]", "g:i64[n]"]
    export = Export(
        tmp_path, "y[:2] += sum(v, by=segments(ptr)); y[:2] -= sum(v, by=groups(g, 2))", types
    )
    y, v, good = np.zeros(2, "f4"), np.ones(3, "f4"), np.array([0, 1, 1])
    assert failure_of(export, y, v, np.array([0, 2, 1]), good).status == VALUE_ERROR
    assert failure_of(export, y, v, np.array([0, 2, 4]), good).status == VALUE_ERROR
    assert failure_of(export, y, v, np.array([0, 2, 3]), good + 1).status == INDEX_ERROR
    assert not y.any()
    assert export(y, v, np.array([0, 2, 3]), good).tolist() == [1, -1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sum(v, by=groups(i))", "give size"),
        ("sum(v, by=unique(i))", "unique finds its size"),
        ("v[segments(i)]", "give total="),
    ],
)
def test_shapes_must_be_known_first(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        Export(tmp_path, text, ["v:f32[n]", "i:i64[n]"])
