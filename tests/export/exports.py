"""Exports a plan, links it into a shared object and calls it as its header says."""

import ctypes
import itertools
import random
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import indexjit as ij

INDEX_ERROR, VALUE_ERROR, ZERO_DIVISION_ERROR, MEMORY_ERROR, DEVICE_ERROR = 1, 2, 3, 4, 5
C99 = ["-std=c99", "-pedantic-errors", "-Wall", "-Wextra", "-Werror"]

Task = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)
ParallelFor = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, Task, ctypes.c_void_p)


class Details(ctypes.Structure):
    _fields_ = (
        ("message", ctypes.c_char_p),
        *((name, ctypes.c_int64) for name in ("position", "index", "axis", "axis_size")),
    )


class Options(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_size_t),
        ("parallel_for", ParallelFor),
        ("user", ctypes.c_void_p),
        ("threads", ctypes.c_int64),
        ("workspace", ctypes.c_void_p),
        ("workspace_size", ctypes.c_size_t),
        ("stream", ctypes.c_void_p),
        ("error", ctypes.POINTER(Details)),
    )


class Failure(Exception):
    def __init__(self, status, details=None):
        super().__init__(status, details and details.message)
        self.status, self.details = status, details


def run(*command, **keywords):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **keywords)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def by_value(c_type, value):
    named = {"float": "float32", "double": "float64"}.get(c_type, c_type.removesuffix("_t"))
    bits = np.asarray(value).view(named) if isinstance(value, np.float16) else value
    return np.ctypeslib.as_ctypes_type(np.dtype(named))(np.asarray(bits).item())


def failure_of(export, *arguments, **keywords):
    with pytest.raises(Failure) as caught:
        export(*arguments, **keywords)
    return caught.value


class Export:
    serial = itertools.count()

    def __init__(self, folder, text, types, *, build=None, link=(), **options):
        self.plan = ij.compile(text, **options)
        self.name = f"kernel{next(self.serial)}"
        self.plan.export(self.name, types, folder, **(build or {}))
        self.header = (folder / f"{self.name}.h").read_text()
        shared, archive = folder / f"{self.name}.so", folder / f"lib{self.name}.a"
        whole = ["-Wl,--whole-archive", archive, "-Wl,--no-whole-archive"]
        run("cc", "-shared", "-nodefaultlibs", "-Wl,-z,defs", *whole, *link, "-lc", "-o", shared)
        self.library = ctypes.CDLL(str(shared))
        self.extents = {
            name: re.findall(r"\w+", extents)
            for name, extents in re.findall(r"(\w+):\w+\[(.*?)\]", " ".join(types))
        }
        self.tasks = []

    def invoke(self, suffix, values, result=ctypes.c_int):
        """Passes each of the header's parameters by its name."""
        declared = re.search(rf"^\w+ {self.name}{suffix}\((.*?)\);", self.header, re.M | re.S)[1]
        arguments = []
        for c_type, name, array in re.findall(r"(\w+\*?) (\w+)(\[\d+\])?(?:,|$)", declared):
            value = values[name]
            if isinstance(value, np.ndarray):
                arguments.append(ctypes.c_void_p(value.ctypes.data if value.size else None))
            elif array:
                arguments.append(np.asarray(value).tobytes())
            else:
                arguments.append(value if c_type.endswith("*") else by_value(c_type, value))
        function = getattr(self.library, self.name + suffix)
        function.restype = result
        return function(*arguments)

    def bind(self, arguments):
        values = dict(zip(self.plan.parameters, arguments, strict=True))
        for name, extents in self.extents.items():
            values |= dict(zip(extents, values[name].shape, strict=True))
        return values

    def shapes(self, values):
        """One for each array that the plan returns."""
        declared = re.findall(r"int64_t\*? (shape\d*)(?:\[(\d+)\])?[,)]", self.header)
        shapes = {name: np.zeros(int(rank or 0), np.int64) for name, rank in declared}
        if status := self.invoke("_shape", values | shapes):
            raise Failure(status)
        return [shape.tolist() for shape in shapes.values()]

    def shape(self, values):
        return self.shapes(values)[0]

    def workspace_size(self, values):
        return self.invoke("_workspace_size", values, ctypes.c_size_t)

    def parallel_for(self, _, count, task, closure):
        self.tasks.append(count)
        with ThreadPoolExecutor(3) as pool:
            for index in random.Random(0).sample(range(count), count):
                pool.submit(task, closure, index)

    def run(self, values, options):
        return self.invoke("", values | {"options": ctypes.byref(options)})

    def __call__(self, *arguments, threads=0, workspace=None, out=None, **overrides):
        """`workspace` is None for malloc, True for the size asked for, or a number of bytes."""
        values = self.bind(arguments) | overrides
        details = Details()
        options = Options(ctypes.sizeof(Options), threads=threads, error=ctypes.pointer(details))
        if threads:
            options.parallel_for = ParallelFor(self.parallel_for)
        size = self.workspace_size(values) if workspace is True else workspace or 0
        guarded = np.full(size + 65, 0xAB, np.uint8)
        if workspace is not None:
            options.workspace, options.workspace_size = guarded.ctypes.data + 1, size

        results = re.findall(r"(out\d*) +(\w+)\[.*(?:the|a) result", self.header)
        shapes = [] if not results else self.shapes(values) if out is None else [list(out.shape)]
        shapes = dict(zip([name for name, _ in results], shapes, strict=True))
        for name, dtype in results:
            values[name] = out if out is not None else np.empty(shapes[name], dtype)
        lengths = (ctypes.c_int64 * 8)()
        status = self.run(values | {"length": lengths}, options)
        assert guarded[0] == 0xAB
        assert (guarded[size + 1 :] == 0xAB).all()
        if status:
            raise Failure(status, details)
        masked = re.search(r"length +receives(.*)", self.header)
        places = re.findall(r"\b(\d+)(?: of (out\d+))?", masked[1]) if masked else []
        for (axis, name), length in zip(places, lengths, strict=False):
            assert length <= shapes[name or "out"][int(axis)]
            shapes[name or "out"][int(axis)] = length
        arrays = [
            values[name].reshape(-1)[: int(np.prod(shape))].reshape(shape)
            for name, shape in shapes.items()
        ]
        arrays = (
            arrays
            or [
                values[name]
                for name in re.findall(r"(\w+) .*, updated in place", self.header)
                if name in values
            ]
            or [arguments[0]]
        )
        return arrays[0] if len(arrays) == 1 else tuple(arrays)
