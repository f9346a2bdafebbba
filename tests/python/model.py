"""What a statement means, worked out one eager step at a time by NumPy.

Each subscript is applied to an array of positions. Modes only rewrite the integers in it, so the
rules for shapes and errors are NumPy's own, or PyTorch's for the order of axes in its dialect.
"""

import ast
import operator
from typing import NamedTuple

import numpy as np
from arrays import BF16, REALS, native

VOID = -1
OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}


class Value(NamedTuple):
    data: np.ndarray
    void: np.ndarray


def multiply(a, b):
    """As `a * b`, but NumPy may contract the parts of a complex product."""
    with np.errstate(all="ignore"):
        product = np.array(a * b)
        if product.dtype.kind == "c":
            a, b = np.asarray(a, product.dtype), np.asarray(b, product.dtype)
            product.real = a.real * b.real - a.imag * b.imag
            product.imag = a.real * b.imag + a.imag * b.real
    return product


def scatter(verb, x, positions, values):
    """A copy of `x` with `values` combined into its flat `positions`, in order."""
    dtype = native(x.dtype)
    while np.ndim(values) > positions.ndim and len(values) == 1:
        values = values[0, ...]
    keep = positions != VOID
    where = positions[keep]
    with np.errstate(all="ignore"):
        values = np.broadcast_to(values, positions.shape)[keep].astype(dtype)
        wide = np.float32 if verb != "set" and dtype in (np.float16, BF16) else dtype
        flat, values = x.astype(wide, order="C").reshape(-1), values.astype(wide)
        if verb == "set":
            last = len(where) - 1 - np.unique(where[::-1], return_index=True)[1]
            flat[where[last]] = values[last]
        elif verb == "multiply" and dtype.kind == "c":
            _multiply_in_rounds(flat, where, values)
        elif verb in ("min", "max"):
            _keep_extreme(verb, flat, where, values)
        else:
            getattr(np, verb).at(flat, where, values)
        return flat.reshape(x.shape).astype(x.dtype)


def _multiply_in_rounds(flat, where, values):
    while len(where):
        first = np.unique(where, return_index=True)[1]
        flat[where[first]] = multiply(flat[where[first]], values[first])
        where, values = np.delete(where, first), np.delete(values, first)


def _keep_extreme(verb, flat, where, values):
    """NumPy leaves open which zero wins a tie."""
    winner = -0.0 if verb == "min" else 0.0
    has_winner = (flat == 0) & (np.signbit(flat) == np.signbit(winner))
    has_winner[where[(values == 0) & (np.signbit(values) == np.signbit(winner))]] = True
    (np.minimum if verb == "min" else np.maximum).at(flat, where, values)
    if flat.dtype in REALS:
        flat[flat == 0] = np.where(has_winner, winner, -winner)[flat == 0]


def _is_mask(item):
    return isinstance(item, np.ndarray) and item.dtype == bool


def _axes_of(item):
    return item.ndim if _is_mask(item) else 0 if item is None or item is ... else 1


def _index_apart(positions, key, vectorised):
    """NEP 21: each item acts on its own axes, but for the integer arrays of `vindex`."""
    axis = 0
    shared = {}
    for item in key:
        integers = isinstance(item, np.ndarray) and not _is_mask(item)
        if vectorised and integers and item.ndim:
            shared[axis] = item
            axis += 1
            continue
        positions = np.asarray(positions[(slice(None),) * axis + (item,)])
        axis += item.ndim if integers else 1
    return np.moveaxis(positions, list(shared), range(len(shared)))[(*shared.values(), ...)]


def _index_in_torch(positions, key):
    import torch

    key = tuple(torch.tensor(item.copy()) if isinstance(item, np.ndarray) else item for item in key)
    return torch.tensor(positions.copy())[key].numpy()


class Model:
    def __init__(self, names, mode="raise", fill_value=0, wrap_negative=True, dialect="numpy"):
        self.names = names
        self.mode = mode
        self.fill_value = fill_value
        self.wrap_negative = wrap_negative
        self.torch = dialect == "torch"

    def read(self, text):
        return self._filled(self._evaluate(ast.parse(text, mode="eval").body, False))

    def positions(self, text, name):
        """The flat position in the array `name` of each element of a chain on it."""
        array = self.names[name]
        numbers = np.arange(array.size).reshape(array.shape)
        model = Model({**self.names, name: numbers}, self.mode, VOID, self.wrap_negative)
        model.torch = self.torch
        return model.read(text)

    def _filled(self, value):
        if not isinstance(value, Value):
            return value
        data = value.data.copy()
        if value.void.any():
            data[value.void] = self.fill_value or np.zeros((), data.dtype)
        return data

    def _evaluate(self, node, in_index):
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                value = self.names[name]
                is_array = isinstance(value, np.ndarray)
                return Value(value, np.zeros(value.shape, bool)) if is_array else value
            case ast.List():
                data = np.array(ast.literal_eval(node))
                return Value(data if data.size else data.astype(int), np.zeros(data.shape, bool))
            case ast.Slice():
                bounds = (node.lower, node.upper, node.step)
                return slice(*(bound and self._evaluate(bound, True) for bound in bounds))
            case ast.Attribute(base, "T"):
                return Value(*(part.T for part in self._evaluate(base, in_index)))
            case ast.Call(ast.Attribute(base, "permute"), axes):
                axes = [ast.literal_eval(axis) for axis in axes]
                return Value(*(part.transpose(axes) for part in self._evaluate(base, in_index)))
            case ast.Subscript(ast.Attribute(base, "oindex" | "vindex" as how), key):
                return self._subscript(self._evaluate(base, in_index), key, how)
            case ast.Subscript(base, key):
                return self._subscript(self._evaluate(base, in_index), key, "plain")
            case ast.UnaryOp(ast.USub(), operand):
                return self._compute(operator.neg, [operand], in_index)
            case ast.BinOp(left, op, right):
                return self._compute(OPERATORS[type(op)], [left, right], in_index)
        raise NotImplementedError(ast.dump(node))

    def _compute(self, op, nodes, in_index):
        operands = [self._evaluate(node, in_index) for node in nodes]
        arrays = [each for each in operands if isinstance(each, Value)]
        if not arrays:
            return op(*operands)
        if in_index:
            operands = [o.data.astype(np.int64) if isinstance(o, Value) else o for o in operands]
        else:
            operands = [self._filled(each) for each in operands]
        with np.errstate(all="ignore"):
            data = np.asarray((multiply if op is operator.mul else op)(*operands))
        void = np.zeros(data.shape, bool)
        for each in arrays if in_index else ():
            void |= each.void
        divides = op in (operator.floordiv, operator.mod)
        if divides and self.mode == "raise" and ((operands[1] == 0) & ~void).any():
            raise ZeroDivisionError
        return Value(data, void)

    def _item(self, node):
        item = self._evaluate(node, True)
        if isinstance(item, int | np.generic):
            scalar = np.array(item if isinstance(item, bool | np.bool_) else int(item))
            return Value(scalar, np.array(False))
        if isinstance(item, Value) and item.data.dtype == ("u1" if self.torch else bool):
            return Value((item.data != 0) & ~item.void, item.void)
        return item

    def _resolve(self, index, size):
        """Voids go to the spare slot at `size`, and errors beyond it."""
        data = index.data.astype(object if index.data.dtype.str[1:] == "u8" else np.int64)
        if self.wrap_negative:
            data = np.where(data < 0, data + size, data)
        if size and self.mode in ("wrap", "clip"):
            data = data % size if self.mode == "wrap" else np.clip(data, 0, size - 1)
        data = np.where((data >= 0) & (data < size), data, size + (self.mode != "fill"))
        return np.where(index.void, size, data).astype(np.int64)

    def _subscript(self, base, node, how):
        items = [self._item(each) for each in getattr(node, "elts", ())]
        items = items if isinstance(node, ast.Tuple) else [self._item(node)]
        key = [item.data if isinstance(item, Value) else item for item in items]
        positions = np.arange(base.data.size).reshape(base.data.shape)
        spare = positions.ndim - sum(map(_axes_of, key))
        axis = 0
        for at, item in enumerate(items):
            if isinstance(item, Value) and not _is_mask(item.data):
                key[at] = self._resolve(item, positions.shape[axis])
                padding = [(0, int(each == axis)) for each in range(positions.ndim)]
                positions = np.pad(positions, padding, constant_values=VOID)
            elif isinstance(item, slice) and self.torch:  # PyTorch has no negative steps.
                positions, key[at] = positions[(slice(None),) * axis + (item,)], slice(None)
            axis += spare if item is ... else _axes_of(key[at])

        if how != "plain":
            key = [k for item in key for k in ([slice(None)] * spare if item is ... else [item])]
            positions = _index_apart(positions, key, how == "vindex")
        elif self.torch:
            if positions[tuple(key)].size == 0:  # Only NumPy checks the indices of an empty result.
                integers = [isinstance(k, np.ndarray) and not _is_mask(k) for k in key]
                key = [
                    np.zeros_like(k) if is_it else k for k, is_it in zip(key, integers, strict=True)
                ]
            positions = _index_in_torch(positions, key)
        else:
            positions = np.asarray(positions[tuple(key)])

        def pick(part, spare_slot):
            flat = np.concatenate([part.ravel(), spare_slot], dtype=part.dtype)
            return flat[positions.ravel()].reshape(positions.shape)

        return Value(pick(base.data, np.zeros(1, base.data.dtype)), pick(base.void, [True]))
