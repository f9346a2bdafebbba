"""The header and the library: what they declare, what they need, and where they run."""

import platform
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from exports import C99, Export, run

import indexjit as ij

TAKE = ["x:f32[rows,256]", "i:i64[n]"]
LIBC = {"malloc", "free", "memcpy", "memmove", "memset"}


def declarations(folder, text, types, name="f", **options):
    ij.compile(text, **options).export(name, types, folder)
    header = folder / f"{name}.h"
    (folder / "use.c").write_text(f'#include "{name}.h"\n#include "{name}.h"\n')
    run("cc", *C99, "-fsyntax-only", folder / "use.c")
    run("c++", "-std=gnu++20", "-Werror", "-fsyntax-only", "-xc++", folder / "use.c")
    found = re.findall(r"^(?:int|size_t) .*?;", header.read_text(), re.M | re.S)
    return [" ".join(each.split()) for each in found]


def symbols(archive, *flags):
    return {line.split()[0] for line in run("nm", "-P", *flags, archive).splitlines()[1:]}


def test_the_header_declares_three_functions(tmp_path):
    assert declarations(tmp_path, "x[i]", TAKE, "take_rows") == [
        "int take_rows(const float* x, const int64_t* i, float* out, int64_t rows, int64_t n, "
        "const take_rows_options* options);",
        "int take_rows_shape(int64_t rows, int64_t n, int64_t shape[2]);",
        "size_t take_rows_workspace_size(int64_t rows, int64_t n);",
    ]


def test_parameters_follow_the_text_and_not_the_order_of_their_types(tmp_path):
    types = ["k:I32", "m:BOOL[b]", "x:Float16[a,b]"]
    assert declarations(tmp_path, "x[k:, m]", types)[:2] == [
        "int f(const uint16_t* x, int32_t k, const bool* m, uint16_t* out, int64_t* length, "
        "int64_t a, int64_t b, const f_options* options);",
        "int f_shape(int32_t k, int64_t a, int64_t b, int64_t shape[2]);",
    ]


def test_names_that_clash_get_a_trailing_underscore(tmp_path):
    text = "int[options, linux] + int_ + größe  # */ #error"
    types = ["int:f32[out,shape]", "options:i64[int]", "linux:u8", "int_:f32", "größe:f32[]"]
    assert declarations(tmp_path, text, types, "double")[0] == (
        "int double_(const float* int_, const int64_t* options_, uint8_t linux_, float int__, "
        "const float* grxc3xb6xc3x9fe, float* out, int64_t out_, int64_t shape_, int64_t int___, "
        "const double__options* options);"
    )


def test_a_statement_may_call_its_destination_out(tmp_path):
    assert declarations(tmp_path, "out[0] = 1", ["out:c64[4]"]) == [
        "int f(float* out, const f_options* options);",
        "int f_shape(int64_t shape[1]);",
        "size_t f_workspace_size(void);",
    ]


@pytest.mark.parametrize("triple", ["x86_64-linux-gnu", "aarch64-linux-gnu"])
def test_a_library_defines_its_functions_and_needs_only_libc(tmp_path, triple):
    types = ["x:f16[r,c]", "i:i64[n]", "d:u64", "h:bf16[n,c]", "z:f64[n,c]"]
    ij.compile("x[i // d] max= h / z", mode="wrap").export("f", types, tmp_path, triple=triple)
    archive = tmp_path / "libf.a"
    assert symbols(archive, "-g", "--defined-only") == {"f", "f_shape", "f_workspace_size"}
    assert symbols(archive, "-u") <= LIBC


@pytest.mark.parametrize("cpu", ["x86-64-v2", "skylake-avx512", "znver4", "neoverse-v2"])
def test_every_vector_form_compiles_for_cpus_that_may_not_be_here(tmp_path, cpu):
    triple = "aarch64-linux-gnu" if cpu == "neoverse-v2" else "x86_64-linux-gnu"
    for text, types in [
        ("x[i]", "x:u8[256] i:u8[n]"),
        ("x[m]", "x:i16[n] m:bool[n]"),
        ("x[i, ::3] max= v", "x:f32[r,300] i:i64[n] v:f32[n,100]"),
        ("x[i] += v", "x:f16[r] i:i32[n] v:f16[n]"),
        ("x[i] += v", "x:f64[r] i:i64[n] v:f64[n]"),
        ("x[i].T", "x:u8[r,100] i:i64[n]"),
    ]:
        ij.compile(text).export("f", types.split(), tmp_path, triple=triple, cpu=cpu)
        assert symbols(tmp_path / "libf.a", "-u") <= LIBC, text


@pytest.mark.skipif(platform.machine() != "x86_64", reason="objdump reads only the host's code")
def test_rows_are_prefetched_into_l2_for_zen_4(tmp_path):
    def prefetches_into_l2(cpu):
        ij.compile("x[i]").export("f", TAKE, tmp_path, cpu=cpu)
        return run("objdump", "-d", tmp_path / "libf.a").count("prefetcht1")

    assert prefetches_into_l2("znver4") > prefetches_into_l2("znver5")


def test_the_same_export_gives_the_same_files(tmp_path):
    for folder in "ab":
        ij.compile("x[i]").export("f", TAKE, tmp_path / folder / "nested")
    first, second = (
        {f.name: f.read_bytes() for f in (tmp_path / d / "nested").iterdir()} for d in "ab"
    )
    assert first == second
    assert set(first) == {"f.h", "libf.a"}


@pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86 assembly")
def test_the_default_level_is_portable_and_cpu_raises_it(tmp_path):
    for cpu, wide in [(None, False), ("x86-64-v3", True)]:
        ij.compile("x[i]").export("f", TAKE, tmp_path, cpu=cpu)
        assert ("%ymm" in run("objdump", "-d", tmp_path / "libf.a")) == wide


def test_aarch64_exports_run_under_qemu(tmp_path):
    for name, text, types in [
        ("take", "x[i] * s", "x:f32[r,19] i:i64[n] s:i8"),
        ("add", "x[i] += v", "x:f32[r] i:i64[n] v:f32[n]"),
        ("halves", "x[i] += 1", "x:f16[r] i:i64[n]"),
        ("select", "x[m]", "x:f32[n] m:bool[n]"),
    ]:
        ij.compile(text).export(name, types.split(), tmp_path, triple="aarch64-linux-gnu")
    clang = next(filter(None, (shutil.which(f"clang-{major}") for major in range(22, 18, -1))))
    source, program = Path(__file__).with_name("bare_program.c"), tmp_path / "program"
    bare = ["--target=aarch64-linux-gnu", "-ffreestanding", "-nostdlibinc", "-c"]
    run(clang, *bare, *C99, "-I", tmp_path, source, "-o", tmp_path / "program.o")
    run("ld.lld", tmp_path / "program.o", *tmp_path.glob("*.a"), "-o", program)
    printed = subprocess.run(["qemu-aarch64", program], capture_output=True, check=True).stdout

    table, at = np.arange(40 * 19, dtype=np.float32), np.arange(50_000)
    i = (at * at % 37 - 3) % 40
    expected = [
        table.reshape(40, 19)[i[:7]] * -2,
        np.bincount(i, at % 5, 40).astype(np.float32),
        np.bincount(i, minlength=40).astype(np.float16),
        table[1::3],
    ]
    assert printed == b"".join(each.tobytes() for each in expected)


@pytest.mark.parametrize("fill", [np.float32(1.5), float("nan"), True, 2**70, np.array(-3)])
def test_any_number_can_fill(tmp_path, fill):
    export = Export(tmp_path, "x[[9]]", ["x:f64[n]"], mode="fill", fill_value=fill)
    np.testing.assert_array_equal(export(np.zeros(2)), [float(fill)])


@pytest.mark.parametrize(
    ("text", "types", "keywords", "error", "message"),
    [
        ("x[i]", TAKE[:1], {}, ValueError, "`i` has no type"),
        ("x[i]", [*TAKE, "y:f32"], {}, ValueError, "no parameter `y`; it has x, i"),
        ("x[i]", [*TAKE, "i:i8"], {}, ValueError, "`i` is given twice"),
        ("x[i]", ["x:f32[n]", "i:f32[n]"], {}, IndexError, "must be an integer"),
        ("x[0, 300]", TAKE[:1], {}, IndexError, "300 is out of bounds for axis 1 with size 256"),
        ("x[0]", [f"x:f32[n,{2**62}]"], {}, ValueError, "too large to address"),
        ("x[i]", "x:f32[n]", {}, TypeError, "must be a list"),
        ("x[i]", [1, 2], {}, TypeError, "args"),
        ("x[i]", TAKE, {"cpu": "pentium9"}, ValueError, "unknown CPU 'pentium9'"),
        ("x[i]", TAKE, {"triple": "riscv64-linux-gnu"}, ValueError, "unsupported triple"),
        ("x[i]", TAKE, {"target": "tpu"}, ValueError, "target must be one of"),
        ("x[i]", TAKE, {"arch": "sm_90"}, ValueError, "needs the target 'cuda'"),
        ("x[i]", TAKE, {"name": "../f"}, ValueError, "must be a C identifier"),
    ],
)
def test_a_bad_export_names_its_cause_and_writes_nothing(
    tmp_path, text, types, keywords, error, message
):
    with pytest.raises(error, match=message):
        ij.compile(text).export(**{"name": "f", "args": types, "folder": tmp_path} | keywords)
    assert not list(tmp_path.iterdir())


def test_a_place_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(RuntimeError, match=r"can't create the folder .*file"):
        ij.compile("x[i]").export("f", TAKE, tmp_path / "file")
    (tmp_path / "libf.a").mkdir()
    with pytest.raises(RuntimeError, match=r"can't write .*libf\.a"):
        ij.compile("x[i]").export("f", TAKE, tmp_path)
    assert {each.name for each in tmp_path.iterdir()} == {"file", "libf.a"}
