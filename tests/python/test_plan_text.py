"""A plan's text, as people type and paste it, and the errors that point at their mistakes."""

import random

import numpy as np
import pytest
from arrays import assert_same, numbered

import indexjit as ij


@pytest.mark.parametrize(
    "text",
    [
        "out[dst] += w[:, None] * h[src]",
        "out[dst]+=w[:,None]*h[src]",
        "  out [ dst ]  +=  w [ : , None ]  *  h [ src ]  ",
        "\n\tout[dst] +=\n\t\tw[:, None]\n\t\t* h[src]\n\n",
        "out[dst] += \\\n  w[:, None] * h[src]",
        "out[dst] += \\\r\n  w[:, None] * h[src]\r\n",
        "# messages\rout[dst] += w[:, None] * h[src]\r",
        "out[dst] += (\r\n  w[:, None]  # weights, [0, 1)\r\n  * h[src]\r\n)  # \u00e9",
        "out[dst,] += w[:, None,] * h[src, :],",
        "out[dst] += w[:, None] * h[src];",
        "\ufeffout[dst] += w[:, None] * h[src]",
        "out[dst]\u00a0+=\u2009w[:,\u202fNone]\u200b *\u3000h[src]",
        "(out)[(dst), ...] += +w[::, None] * (h[(src,)])",
    ],
    ids=ascii,
)
def test_spacing_line_ends_and_comments_do_not_matter(text):
    plan = ij.compile(text)
    assert plan.parameters == ("out", "dst", "w", "h", "src")
    result = plan(np.zeros((2, 2), int), [1, 1], np.array([2, 3]), numbered(2, 2), [1, 0])
    assert result.tolist() == [[0, 0], [4, 9]]


@pytest.mark.parametrize(
    "text",
    [
        *("x", "x[()]", "x[...]", "x[None]", "x[True]", "x[False]", "x.T[1]", "x[-1, ::-2]"),
        *("x[None:None:None]", "x[n:]", "x[-n:n + 1:n // 2]", "x[[]]", "x[[0, -1,], +1]"),
        *("x[[[0], [2]], [1, 0]]", "x[[True, False, True]]", "x[(0, 1)]", "x[0x1, 0b10]", "x[0o2]"),
        *("x * 1_000", "x * 1e-3", "x * .5", "x * 5.", "x * 1E+2", "x * 2J", "x[00]", "x + True"),
        *(
            "x - 1 - 2",
            "x - (1 - 2)",
            "x + 2 * x",
            "-x // 2",
            "-(x // 2)",
            "x * 7 % 4 // 2",
            "x--x",
        ),
        *("x / 2 / 4", "x + -7 // n", "x + -7 % n", "x * (1 / n)", "x[x[0] % n]", "(x + 1).T[0]"),
        "x + 100000000000000000000 // 10000000000000000000",
    ],
)
def test_text_means_what_it_does_in_python(text):
    names = {"x": numbered(3, 4), "n": 2}
    plan = ij.compile(text)
    assert_same(plan(*(names[name] for name in plan.parameters)), eval(text, dict(names)))


@pytest.mark.parametrize(
    ("symbol", "expected"),
    [("=", 3), ("+=", 9), ("*=", 24), ("min=", 2), ("max=", 4), ("max =", 4)],
)
def test_each_assignment_accumulates_duplicates(symbol, expected):
    x = np.array([4, 4])
    assert ij.compile(f"min[[1, 1]] {symbol} max")(x, [2, 3]) is x
    assert x.tolist() == [4, expected]


@pytest.mark.parametrize("name", ["größe", "表", "индекс_2", "_", "µ", "ﬁ", "T", "oindex", "None_"])
def test_names_may_be_any_identifier(name):
    plan = ij.compile(f"x[{name}]")
    assert plan.parameters == ("x", name)
    assert eval(f"plan(x=x, {name}=1)", {"plan": plan, "x": numbered(2)}) == 1


@pytest.mark.parametrize(
    ("before", "after", "problem"),
    [
        ("cache[table[req, pos // 16, pos % 16]", "", "expected ']' or ','"),
        ("", "", "expected a name"),
        ("x[", "]", "expected an index"),
        ("x[i,", ",j]", "expected an index"),
        ("x[i ", "j]", "expected ']' or ','"),
        ("x[i]", "]", "expected an operator or the end"),
        ("x[1:2:3", ":4]", "expected ']' or ','"),
        ("(x[i]", "", "expected ')'"),
        ("x[i] ", "/= v", "expected =, +=, -=, *=, min= or max="),
        ("x[i] = v ", "= w", "expected an operator or the end"),
        ("x[i] +=", "", "expected a name"),
        ("", "x + 1 = v", "only a name or its subscripts can be assigned to"),
        ("x ", "@ y", "unexpected character '@'"),
        ("x[", "'a']", "expected a name"),
        ("x[", "\u22121]", "unexpected character U+2212"),
        ("größe[", "\u2026]", "unexpected character U+2026"),
        ("x.", "flat", "expected T, oindex or vindex"),
        ("x.", "shape", "a plan has no .shape"),
        ("", "sin(x)", "sin"),
        ("x[", "lambda: 1]", "'lambda' is a keyword"),
        ("x[", "012]", "invalid number"),
        ("x[", "2i]", "invalid number"),
        ("x[[0, 1] ", "* 2]", "expected ']' or ','"),
        ("x[2 * ", "[0, 1]]", "expected a name"),
        ("x[[0, ", "i]]", "a list can hold only integers"),
        ("x[[[0], ", "[1, 2]]]", "one shape"),
        ("x[[", "9223372036854775808]]", "fit in 64 bits"),
        ("", "1 + 2", "at least one named array"),
        ("x[", "out]", "can't use the name 'out'"),
    ],
)
def test_an_error_points_at_the_mistake(before, after, problem):
    with pytest.raises(ValueError, match=r"\^$") as caught:
        ij.compile(before + after)
    message, line, caret = str(caught.value).split("\n")
    assert problem in message
    assert (line, caret) == ("    " + before + after, "    " + " " * len(before) + "^")


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"], ids=ascii)
def test_an_error_names_its_line(line_end):
    with pytest.raises(ValueError, match=r"\(line 3\)\n      表\[\?\]\n         \^$"):
        ij.compile(line_end.join(["x[i] +=", "", "  表[?]", ""]))


def test_python_numbers_divide_as_in_python():
    with pytest.raises(ZeroDivisionError):
        ij.compile("x * (1 / n)")(np.ones(2), 0)


def test_text_must_be_a_string():
    with pytest.raises(TypeError, match="text must be a str, but got bytes"):
        ij.compile(b"x[i]")


def test_mistyped_text_is_refused_or_means_what_it_does_in_python(interpreted):
    rng = random.Random(0)
    pieces = [*"xxi[[]](),,::-+*%012 ", "//", "...", "None", "True", ".T", "1.5", "\0", "é"]
    names = {"x": numbered(3, 3), "i": np.array([2, 0, 1])}
    agreed = 0
    for _ in range(20_000):
        words = [*rng.choice(["x[i,1:]", "x[i[::-1]]*2", "(x+i)[[0,1],-1]", "x[:,i%2][0]"])]
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(words))
            words[at : at + rng.randint(0, 1)] = [rng.choice(pieces)]
        text = "".join(words)
        try:
            plan = ij.compile(text)
            result = plan(*(names[name] for name in plan.parameters))
            expected = eval(text.strip().rstrip(","), dict(names))
        except (ValueError, IndexError, TypeError, KeyError, ZeroDivisionError):
            continue
        except SyntaxError:
            pytest.fail(f"{text!r} is not Python")
        for ours, theirs in zip(
            *(each if isinstance(each, tuple) else (each,) for each in (result, expected)),
            strict=True,
        ):
            assert_same(ours, np.asarray(theirs), text)
        agreed += 1
    assert agreed > 500


@pytest.mark.parametrize(
    "number",
    ["1e400", "1e-400", "0." + "0" * 400 + "1", "1" + "0" * 400 + "e-1", "1e-" + "9" * 400],
    ids=range(5),
)  # fmt: skip
def test_a_float_beyond_the_range_is_what_python_makes_of_it(number):
    assert ij.compile(f"x + {number}")(np.zeros(1)).tolist() == [float(number)]
