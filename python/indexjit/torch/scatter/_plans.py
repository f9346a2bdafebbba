"""Each job as a plan, once for every way in which a call can group its elements.

They are all compiled on import, since torch.compile traces only plans that exist already.
"""

from indexjit._core import Plan, compile

# An element's total, numbered in C order among (stacks, size, step). `index` comes first, since the
# first operand decides the library of a result such as `g.counts`.
_CELL = """(
    (arange(size)[index.astype(uint64)] + arange(stacks)[:, None, None] * size) * step
    + arange(step)
)"""

# The forms of a grouping `g`: its text, and the axis of `src` at which its own axes start.
# `groups` would leave out an element with a negative label. As an unsigned number, that label is
# out of bounds instead. For cells, the lookup in a range does the check, and takes no memory.
_LABELLED = {
    "rows": ("groups(index.astype(uint64), size)", 0),
    "stacked rows": ("groups(index.astype(uint64), size)", 1),
    "cells": (f"groups({_CELL}, cells)", 0),
}
_SEGMENTED = {
    "segments": ("segments(indptr, total=total)", 0),
    "stacked segments": ("segments(indptr, total=total)", 1),
}
_ALL = _LABELLED | _SEGMENTED

Job = dict[str, Plan]


def _job(text: str, forms: dict[str, tuple[str, int]] = _ALL) -> Job:
    """In `text`, `{by}` reduces by group, `{own}` picks each element's group, `{inf}` is infinity.

    A plan's parameters are those of its grouping, and then those of `text` in order of first use.
    """
    plans = {}
    for form, (grouping, axis) in forms.items():
        body = text.format(by=f"axis={axis}, by=g", own=":, " * axis + "g", inf="1e999")
        plans[form] = compile(f"g := {grouping}\n{body}")
    return plans


COUNT = _job("g.counts")
GATHER = _job("src[{own}]")
SUM = _job("sum(src, {by})")
MEAN = _job("mean(src, {by}, empty=0)")
ADD_TO = _job("result[{own}] += src", _LABELLED)
MULTIPLY_INTO = _job("result[{own}] *= src", _LABELLED)


def _extreme(best: str, floats: bool, with_arg: bool) -> Job:
    """The `best` element of each group, or 0. With `with_arg`, also its position.

    `positions` numbers the elements, and has one more entry, which stands for none of them. A
    float competes only if it is better than the worst infinity, so NaN never does. The losers are
    replaced rather than left out with `where=`, which keeps the loops free of branches.
    """
    beats, worst = ("<", "{inf}") if best == "min" else (">", "-{inf}")
    if floats:
        top = f"top := {best}(where(src {beats} {worst}, src, {worst}), {{by}})"
        found = f"top {beats} {worst}"
        value = f"where({found}, top, 0)"
    else:
        top, found, value = f"top := {best}(src, {{by}}, empty=0)", "first < none", "top"
    if not with_arg:
        return _job(f"{top}; {value}")
    return _job(f"""
        {top}
        none := positions[-1:]
        first := min(where(src == top[{{own}}], positions[:-1], none), {{by}})
        {value}, int(where({found}, first, none))
    """)


# By "min" or "max", by whether the elements are floats, and by whether positions are wanted.
EXTREME = {
    (best, floats, with_arg): _extreme(best, floats, with_arg)
    for best in ("min", "max")
    for floats in (False, True)
    for with_arg in (False, True)
}
# The elements at the positions `arg`. A position past the end reads as 0, and has no gradient.
PICK = compile("src[arange(stacks)[:, None, None], arg, arange(width)]", mode="fill")

SQUARED_DEVIATIONS = _job(
    "centre := mean(src, {by}, empty=0); sum((src - centre[{own}]) ** 2, {by})", _LABELLED
)
# The root's slope at 0 is infinite. In the branch of `where` not taken, it contributes nothing.
DEVIATION = compile("where(squares == 0, 0, sqrt(squares / (divisor + 1e-6)))")

# The softmaxes shift each group so that its largest element is 0, take `exp`, and use the sums of
# those `powers`. Within one plan `exp` would run in each pass, and on narrow rows without vectors.
# `constant` is `src` without a gradient: the shift only keeps `exp` in range, and needs none.
_TOP = """
    top := max(where(constant > -{inf}, constant, -{inf}), {by})
    shifted := src - where(abs(top) < {inf}, top, 0)[{own}]
"""
SHIFT = _job(_TOP + "shifted", _LABELLED)
SHIFT_WITHOUT_NAN = _job(_TOP + "where(constant > -{inf}, shifted, -{inf}), top", _LABELLED)
EXP = compile("exp(shifted)")  # PyTorch's own differs in the last bit from one CPU to another.
SOFTMAX = _job("powers / sum(powers, {by})[{own}]", _LABELLED)
LOG_SUM = _job("log(sum(powers, {by}) + eps)", _LABELLED)
SUBTRACT = _job("src - totals[{own}]", _LABELLED)
LOGSUMEXP = _job("where(top > -{inf}, log(sum(powers, {by}) + eps) + top, empty)", _LABELLED)
LOG_ADD_EXP = compile("""
    top := maximum(new, old)
    shift := where(abs(top) < 1e999, top, 0)
    where(new > -1e999, log(exp(new - shift) + exp(old - shift)) + shift, old)
""")

# Each element's entry of `numbers`, when the rows of `indptr` are laid end to end; or else 0.
ROW_LABELS = compile(
    "numbers[segments(arange(limit)[indptr.astype(uint64)] + starts, total=total)]"
)
