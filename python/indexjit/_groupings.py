"""Groupings: which numbered group each element is in."""

from typing import Any, Literal, NoReturn, final

from indexjit import _core
from indexjit._core import View, call

# The layout of a pickle's arguments. `_pickle.load_grouping` opens every version.
_PICKLE_VERSION = 1


@final
class Grouping:
    """Assigns elements to numbered groups; see `groups`, `segments` and `unique`.

    Like a view it reads its arrays only when a verb runs. As an index it stands for each element's
    group, and an element in no group is void.
    """

    __slots__ = ("_parts", "_view")
    _view: View
    _parts: tuple[Any, ...] | None  # Once prepared: offsets, labels, order and keys.

    def __new__(cls) -> "Grouping":
        raise TypeError("a grouping is made by groups, segments or unique")

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("a grouping is immutable")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError("a grouping is immutable")

    @property
    def size(self) -> int:
        """The number of groups."""
        return self.keys.shape[0]

    @property
    def counts(self) -> View:
        """Each group's number of elements."""
        return call("counts", self)

    @property
    def offsets(self) -> View:
        """The running totals of the counts, from 0."""
        return call("offsets", self)

    @property
    def positions(self) -> View:
        """Each element's rank within its group, in C order; void for one in no group."""
        return call("positions", self)

    @property
    def order(self) -> View:
        """The flat positions of the elements that are in a group, stably sorted by group."""
        return call("order", self)

    @property
    def keys(self) -> View:
        """Each group's label: for `unique` the distinct ones, and otherwise its number."""
        return call("keys", self)

    def prepare(self) -> "Grouping":
        """The same grouping with a checked, sorted copy of its own, on its labels' device."""
        if self._parts is not None:
            return self
        # JAX has no int64 by default. On the CPU, NumPy's arrays can take the place of its own.
        of_jax = [each for each in _core.operands_of(self._view) if _is_jax_array(each)]
        if all(map(_is_on_cpu, of_jax)):
            return prepared(_core.prepared_parts(self, bool(of_jax)))
        from indexjit.jax._arrays import enable_x64

        with enable_x64(True):
            return prepared(_core.prepared_parts(self, False))

    def __reduce__(self) -> tuple[Any, ...]:
        from indexjit._pickle import load_grouping

        if self._parts is None:
            raise TypeError("only a prepared grouping can be pickled: call prepare() first")
        offsets, labels, _, keys = self._parts
        if not str(labels.dtype).endswith("bool"):
            named = {"labels": labels, "size": offsets.shape[0] - 1}
            named["keys"] = keys if len(keys.shape) == 1 else None
        else:
            named = {
                "offsets": offsets,
                "total": labels.shape[0] if len(labels.shape) == 2 else None,
            }
        return load_grouping, (_PICKLE_VERSION, named)

    def __copy__(self) -> "Grouping":
        return self

    def __deepcopy__(self, memo: object) -> "Grouping":
        return self if self._parts is not None else self.prepare()

    def __repr__(self) -> str:
        state = "" if self._parts is None else f" of {self.size} groups, prepared"
        return f"<indexjit.Grouping{state}>"


_core.set_grouping_type(Grouping)


def _is_jax_array(array: Any) -> bool:
    return type(array).__module__.startswith("jaxlib")  # Unlike a tracer.


def _is_on_cpu(array: Any) -> bool:
    return all(device.platform == "cpu" for device in array.devices())


def _grouping(view: View, parts: tuple[Any, ...] | None = None) -> Grouping:
    grouping = object.__new__(Grouping)
    object.__setattr__(grouping, "_view", view)
    object.__setattr__(grouping, "_parts", parts)
    return grouping


def prepared(parts: tuple[Any, ...]) -> Grouping:
    return _grouping(_core.prepared_view(parts), parts)


def groups(labels: Any, size: Any = None, *, mode: Literal["raise", "fill"] = "raise") -> Grouping:
    """Groups by integer labels of any shape, in any order. A negative label is in no group.

    One of size or more is an IndexError, or with mode="fill" in no group. The default size is the
    largest label plus one.
    """
    return _grouping(call("groups", labels, size, mode))


def segments(offsets: Any = None, *, lengths: Any = None, total: Any = None) -> Grouping:
    """Group k holds the elements from offsets[k] up to offsets[k + 1], or the next lengths[k].

    As an index it has total elements, by default up to the last offset.
    """
    if (offsets is None) == (lengths is None):
        raise TypeError("segments() needs either offsets or lengths")
    return _grouping(call("segments", offsets, lengths, total))


def unique(labels: Any) -> Grouping:
    """One group for each distinct label, in ascending order; `keys` lists them. It is prepared."""
    return _grouping(call("unique", labels)).prepare()
