"""Random statements, as text over named arrays, and their check against the model."""

import math
import re

import numpy as np
import pytest
from arrays import (
    BF16,
    INTEGERS,
    NUMBERS,
    OTHERS,
    assert_same,
    gaps,
    native,
    random_array,
    scrambled,
)
from model import Model, scatter

import indexjit as ij

SYMBOLS = {"set": "=", "add": "+=", "multiply": "*=", "min": "min=", "max": "max="}
ERRORS = (IndexError, ZeroDivisionError)
EXTENTS = {
    "tiny": [0, 1, 1, 2, 2, 2, 3, 3, 3, 3, 4, 4, 4, 5, 5, 6],
    "vector": [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 130],
    "long": [1, 2, 3, 4, 5, 8, 16, 17, 40, 250, 3000],
}
MAX_ELEMENTS = 400_000


class TooLargeError(Exception):
    pass


class Statement:
    """`size` is "tiny", "vector" for extents around vector widths, or "long" for long indices."""

    def __init__(self, rng, size, dialect):
        self.rng = rng
        self.size = size
        self.names = {}
        self.subscripted = set()
        self.options = {
            "mode": self.pick(["raise", "raise", "wrap", "clip", "fill"]),
            "wrap_negative": self.chance(0.8),
            "dialect": dialect,
        }
        self.long_index = size == "long"
        verbs = [*SYMBOLS, "add", "grad"]
        self.verb = self.pick(verbs + ["get"] * (2 if size == "long" else 5))
        moves = self.verb in ("get", "set")
        dtypes = NUMBERS + OTHERS if moves and self.chance(0.4) else NUMBERS
        self.dtype = self.pick([d for d in dtypes if d.kind != "c" or self.verb[1] not in "ia"])
        if self.dtype in NUMBERS and self.chance(0.5):
            self.options["fill_value"] = 3
        self.model = Model(self.names, **self.options)
        self.plain_model = Model(self.names, **{**self.options, "mode": "fill"})

        shape = self.shape(self.pick([0, 1, 1, 1, 2, 2, 2, 3, 3, 4]))
        self.x = self.name(random_array(rng, shape, self.dtype), written=self.verb in SYMBOLS)
        self.target = self.chain(self.x, self.pick([1, 1, 1, 2, 2, 3]), depth=2)
        shape = self.shape_of(self.target)
        if self.verb != "get":
            self.values = self.value(shape)
        elif self.dtype in NUMBERS and self.chance(0.25):
            self.target = self.chain(self.arithmetic(self.target, shape), self.pick([0, 1]), 1)

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, probability):
        return bool(self.rng.random() < probability)

    def shape(self, rank):
        while True:
            shape = [self.pick(EXTENTS[self.size]) for _ in range(rank)]
            if math.prod(shape) <= 20_000:
                return tuple(shape)

    def shape_of(self, text):
        return np.shape(self.plain_model.read(text))

    def name(self, value, written=False):
        name = f"a{len(self.names)}"
        if isinstance(value, np.ndarray):
            if value.size > MAX_ELEMENTS:
                raise TooLargeError
            if value.dtype in NUMBERS and value.dtype != BF16 and self.chance(0.1):
                value = value.astype(value.dtype.newbyteorder())
            value = scrambled(self.rng, value, broadcast=not written)
        self.names[name] = value
        return name

    def chain(self, text, links, depth):
        if text in self.names:
            self.subscripted.add(text)
        for _ in range(links):
            shape = self.shape_of(text)
            if self.chance(0.1):
                text += ".T"
            elif self.chance(0.05):
                text += f".permute({', '.join(map(str, self.rng.permutation(len(shape))))})"
            else:
                how = self.pick(["", "", "", "", ".oindex", ".vindex"])
                text += f"{how}[{self.key(shape, how, depth)}]"
        return text

    def key(self, shape, how, depth):
        shared = self.shape(self.pick([1, 1, 1, 2]))
        if self.long_index:
            shared = self.pick([(5000,), (9001,), (40_000,), (70, 100), (3001, 3)])
        items = []
        elements = math.prod(shared)
        axis = 0
        ellipsis = False
        joined = False  # An array has fixed the shared shape, so a mask must select to fit it.
        while axis < len(shape) and not (items and not ellipsis and self.chance(0.2)):
            kind = self.pick(
                ["array"] * (10 if self.long_index else 4) + ["slice"] * 3 + list("imne")
            )
            if kind == "array":
                own = self.shape(self.pick([1, 1, 2])) if how == ".oindex" and joined else shared
                elements *= math.prod(own) if own is not shared else 1
                items.append(self.index(self.narrowed(own) if joined else own, shape[axis], depth))
                joined, self.long_index = True, False
            elif kind == "slice":
                items.append(self.slice(shape[axis]))
                elements *= max(shape[axis], 1)
            elif kind == "i":
                items.append(self.scalar_index(shape[axis]))
            elif kind == "m":
                rank = min(self.pick([1, 1, 2, 3]), len(shape) - axis)
                mask = self.rng.random(shape[axis : axis + rank]) < self.pick([0.1, 0.5, 0.9, 1])
                if joined and not how and self.chance(0.95):
                    mask = np.zeros_like(mask)
                    mask.flat[: shared[-1] if mask.size >= shared[-1] else 1] = True
                    mask = self.rng.permutation(mask.ravel()).reshape(mask.shape)
                elif not how:
                    shared, joined = (int(mask.sum()),), True
                elements *= max(mask.size, 1)
                items.append(self.mask(mask))
                axis += rank - 1
            elif kind == "n":
                items.append(self.pick(["None", "None", "None", "True", self.name(np.True_)]))
                axis -= 1
            elif not ellipsis:
                skipped = self.rng.integers(len(shape) - axis + 1)
                elements *= max(math.prod(shape[axis : axis + skipped]), 1)
                items.append("...")
                axis, ellipsis = axis + skipped - 1, True
            else:
                axis -= 1
            axis += 1
        if elements * math.prod(shape[axis:]) > MAX_ELEMENTS:
            raise TooLargeError
        return ", ".join(items) or self.pick(["()", "...", "None", "True", "False"])

    def narrowed(self, shape):
        """A shape that broadcasts to `shape`."""
        if self.chance(0.6):
            return shape
        return tuple(
            1 if self.chance(0.3) else n for n in shape[self.rng.integers(len(shape) + 1) :]
        )

    def slice(self, size):
        if self.chance(0.5):
            return ":"

        def bound():
            number = int(self.rng.integers(-size - 2, size + 3))
            return self.name(number) if self.chance(0.1) else self.pick(["", "", str(number)])

        return f"{bound()}:{bound()}:{self.pick(['', '', '', '2', '3', '-1', '-1', '-2'])}"

    def integers(self, shape, size):
        low = -size if self.options["wrap_negative"] and self.chance(0.4) else 0
        data = np.array(self.rng.integers(low, max(size, 1), shape))
        pattern = self.pick(["any", "any", "sorted", "few"])
        if pattern == "sorted":
            data = np.sort(data.ravel()).reshape(shape)
        elif pattern == "few" and data.size:
            data = np.array(self.rng.choice(data.ravel()[:5], shape))
        if data.size and self.chance(0.02 if self.options["mode"] == "raise" else 0.5):
            outside = [size, size + 1, -size - 1, -1, 3 * size + 2, 2**31, -(2**63), 2**63 - 1]
            places = self.rng.integers(data.size, size=self.pick([1, 1 + data.size // 3]))
            data.flat[places] = self.rng.choice(outside, len(places))
        return data

    def integer_array(self, data):
        dtypes = [d for d in INTEGERS if d != "u1" or self.options["dialect"] != "torch"]
        fitting = [d for d in dtypes if (data.astype(d) == data).all()]
        if self.options["mode"] != "raise" and self.chance(0.1):
            fitting = dtypes
        return self.name(data.astype(self.pick(fitting)))

    def scalar_index(self, size):
        data = self.integers((), size)
        if self.chance(0.3):
            return self.integer_array(data)
        typed = self.pick([d for d in INTEGERS if data.astype(d) == data]).type(data)
        return self.pick([str(data), str(data), self.name(int(data)), self.name(typed)])

    def index(self, shape, size, depth):
        if depth and self.chance(0.2):
            table = self.shape(self.pick([1, 1, 2]))
            name = self.integer_array(self.integers(table, size))
            self.subscripted.add(name)
            return f"{name}[{', '.join(self.index(shape, n, depth - 1) for n in table)}]"
        if depth and size and self.chance(0.15):
            inner = self.operand(self.index(shape, size, depth - 1))
            other = self.integer_array(self.rng.integers(1, 4, self.narrowed(shape)))
            divisor = self.pick([1, 2, 3, 4, 16, other, self.name(5)])
            forms = [f"{inner} // {divisor}", f"({inner} * 7 + {other}) % {size}"]
            return (
                f"({self.pick([*forms, f'-{inner} % {size}', f'{size - 1} - {inner} % {size}'])})"
            )
        data = self.integers(shape, size)
        if depth == 2 and 0 < data.size < 9 and data.ndim and self.chance(0.3):
            return str(data.tolist())
        return self.integer_array(data)

    def operand(self, text):
        """Makes sure that arithmetic on `text` is ours, and not NumPy's."""
        if text in self.names:
            self.subscripted.add(text)
        return text

    def mask(self, mask):
        if self.options["dialect"] == "torch" and self.chance(0.3):
            return self.name(mask.astype("u1") * np.uint8(self.pick([1, 2, 255])))
        if self.chance(0.2):
            return self.operand(self.name(mask.T)) + ".T"
        return self.name(mask)

    def value(self, shape, arithmetic=True):
        """An expression of the statement's dtype that broadcasts to `shape`."""
        shape = self.narrowed(shape)
        numeric = self.dtype in NUMBERS
        if numeric and self.verb != "grad" and self.chance(0.15):
            number = bool(self.chance(0.7)) if self.dtype == bool else int(self.rng.integers(4))
            return self.pick([repr(number), self.name(number), self.name(self.dtype.type(number))])
        if numeric and arithmetic and self.chance(0.2):
            return self.arithmetic(self.gathered(shape), shape)
        if self.chance(0.25):
            return self.gathered(shape)
        dtype = self.dtype
        if numeric and arithmetic and self.verb != "grad" and self.chance(0.2):
            dtype = self.pick([d for d in NUMBERS if d != BF16 and np.can_cast(d, dtype)])
        return self.name(random_array(self.rng, shape, dtype))

    def gathered(self, shape):
        cut = self.rng.integers(len(shape) + 1)
        rows = self.pick(EXTENTS["vector"])
        if rows * math.prod(shape[cut:]) > MAX_ELEMENTS:
            raise TooLargeError
        table = self.operand(self.name(random_array(self.rng, (rows, *shape[cut:]), self.dtype)))
        return f"{table}[{self.index(shape[:cut], rows, 1)}]"

    def arithmetic(self, text, shape):
        symbols = "+*" if self.dtype == bool else "+-*"
        symbols = [*symbols, "//", "%"] if self.dtype in INTEGERS else symbols
        other = self.operand(self.value(shape, arithmetic=False))
        if self.dtype == BF16 and not isinstance(self.plain_model.read(other), np.ndarray):
            return f"(-{text})"  # ml_dtypes doesn't treat Python's numbers as weak.
        left, right = (text, other) if self.chance(0.5) else (other, text)
        return f"({left} {self.pick(symbols)} {right})"

    def __str__(self):
        arrays = [
            f"{name}: {v.dtype} {v.shape} strides {v.strides} {v.tolist() if v.size < 20 else ''}"
            if isinstance(v, np.ndarray)
            else f"{name}: {v!r}"
            for name, v in self.names.items()
        ]
        values = getattr(self, "values", "")
        return "\n".join([f"{self.target} {self.verb} {values} {self.options}", *arrays])

    def expected(self):
        if self.verb == "get":
            return self.model.read(self.target)
        values = self.model.read(self.values)
        positions = self.model.positions(self.target, self.x)
        x = self.names[self.x]
        if self.verb == "grad":
            return scatter("add", np.zeros(x.shape, native(values.dtype)), positions, values)
        return scatter(self.verb, x, positions, values)

    def view(self, text):
        names = {
            name: ij.at(value, **self.options)
            if name in self.subscripted and isinstance(value, np.ndarray)
            else value
            for name, value in self.names.items()
        }
        return eval(text, names)

    def call(self, out, copy):
        """Runs the statement as a plan or as a view."""
        options = {}
        if self.verb != "get":
            options["duplicates"] = self.pick(["auto"] * 5 + ["rare", "frequent", "sorted"])
        if self.verb in ("add", "multiply", "grad"):
            inexact = self.dtype not in INTEGERS and self.verb == "multiply"
            options["ordered"] = inexact or self.chance(0.2)
        outs = {} if out is None else {"out": out}
        text = self.target
        if self.verb in SYMBOLS:
            text += f" {SYMBOLS[self.verb]} {self.values}"
        if self.verb != "grad" and not copy and "permute" not in text and self.chance(0.4):
            arguments = [self.names[name] for name in dict.fromkeys(re.findall(r"a\d+", text))]
            return ij.compile(text, **self.options, **options)(*arguments, **outs)
        view = self.view(self.target)
        if self.verb == "get":
            return view.get(**outs)
        copies = {"copy": True} if copy else {}
        return getattr(view, self.verb)(self.view(self.values), **options, **outs, **copies)

    def check(self):
        """Returns whether the statement is one that succeeds."""
        x = self.names[self.x]
        before = x.base.tobytes()
        copy = self.verb in SYMBOLS and self.chance(0.2)
        try:
            expected = self.expected()
        except ERRORS as error:
            # Which of two errors comes first is not specified.
            with pytest.raises(ERRORS if re.search("//|%", str(self)) else type(error)) as caught:
                self.call(None, copy)
            assert "another thread" not in str(caught.value)
            assert x.base.tobytes() == before
            return False
        written = x if self.verb in SYMBOLS and not copy else None
        out = None
        if self.verb not in SYMBOLS and self.chance(0.3):
            written = out = scrambled(
                self.rng, random_array(self.rng, expected.shape, expected.dtype)
            )
        between = None if written is None else gaps(written)
        result = self.call(out, copy)
        assert_same(result, expected)
        if written is None:
            assert result.flags.c_contiguous
        else:
            assert result is written
            assert gaps(written) == between
        assert written is x or x.base.tobytes() == before
        if self.verb == "get":
            view = self.view(self.target)
            assert (view.shape, view.ndim, view.dtype) == (result.shape, result.ndim, result.dtype)
        return True


def check_statements(seeds, size, dialect="numpy", draw=Statement):
    succeeded = 0
    for seed in seeds:
        rng = np.random.default_rng([seed, len(size)])
        statement = None
        while statement is None:
            try:
                statement = draw(rng, size, dialect)
            except (TooLargeError, IndexError):  # Draw again; the model can't give its shape.
                continue
        try:
            succeeded += statement.check()
        except BaseException as error:
            raise AssertionError(f"seed {seed}, {size}:\n{statement}") from error
    assert succeeded > len(seeds) // 2
