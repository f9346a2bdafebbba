"""Builds the wheel into dist/, inspects it, and runs the README's first example in two clean
environments: one with that wheel, and one installed from the checkout's last commit."""

import importlib.metadata
import os
import re
import subprocess
import sys
import tempfile
import venv
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MAX_BYTES = 40_000_000
RUNTIMES = re.compile(r"lib(c|m|dl|pthread|gcc_s|stdc\+\+)\.so|ld-linux")
# With the settings of ./dev's own build, ccache supplies most of the objects.
LIKE_DEV = ["-Cbuild-dir=build-wheel", "-Ccmake.define.INDEXJIT_WERROR=ON"]


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def require(holds: object, problem: str) -> None:
    if not holds:
        sys.exit(f"check_wheel: {problem}")


def new_environment(folder: Path) -> Path:
    venv.create(folder, with_pip=True, symlinks=True)
    return folder / "bin"


def inspect(wheel: Path, folder: Path) -> None:
    size = wheel.stat().st_size
    require(size < MAX_BYTES, f"the wheel has {size} bytes")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    for name in ("py.typed", "_core.pyi"):
        require((folder / "indexjit" / name).exists(), f"the wheel lacks {name}")
    files = [file for file in folder.glob("indexjit/**/*") if file.is_file()]
    binaries = [file for file in files if file.suffix not in (".py", ".pyi", ".typed")]
    require(len(binaries) == 1, f"expected only the extension, but found {binaries}")
    require(len(list(folder.iterdir())) == 2, "the wheel holds more than the package")
    (metadata,) = folder.glob("*.dist-info")
    entries = importlib.metadata.Distribution.at(metadata).entry_points
    backends = entries.select(group="torch_dynamo_backends", name="indexjit")
    require(backends, "the wheel lacks the entry point of the torch.compile backend")
    for backend in backends:
        source = folder.joinpath(*backend.module.split("."), "__init__.py")
        require(source.exists(), f"the wheel lacks {backend.module}")
    headers = run("readelf", "--wide", "--dynamic", "--sections", binaries[0])
    require(".symtab" not in headers, "the extension is not stripped")
    require(not re.search("RPATH|RUNPATH", headers), "the extension has a search path")
    needed = re.findall(r"\(NEEDED\).*\[(.+)\]", headers)
    require(needed and all(map(RUNTIMES.match, needed)), f"the extension needs {needed}")
    exported = run("nm", "--dynamic", "--defined-only", "--just-symbols", binaries[0]).split()
    require(exported == ["PyInit__core"], f"the extension exports {exported}")
    print(f"{wheel.name}: {size / 1e6:.1f} MB; needs {', '.join(needed)}")


def try_out(programs: Path, example: str) -> None:
    run(programs / "python", "-I", "-c", example)
    run(programs / "indexjit", "info")
    print(f"The README's example and the command run in the environment '{programs.parent.name}'")


def main() -> None:
    example = re.search(r"^```python\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)
    require(example, "the README has no Python example")
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        os.chdir(work)
        os.environ.update(TMPDIR=name, INDEXJIT_TIER="jit", PIP_DISABLE_PIP_VERSION_CHECK="1")

        programs = new_environment(work / "wheel")
        run(programs / "pip", "wheel", "--no-deps", "--wheel-dir=built", *LIKE_DEV, ROOT)
        (wheel,) = Path("built").iterdir()
        inspect(wheel, work / "unpacked")
        run(programs / "pip", "install", wheel)
        os.environ["INDEXJIT_CACHE_DIR"] = str(work / "cache")
        try_out(programs, example[1])
        (ROOT / "dist").mkdir(exist_ok=True)
        (ROOT / "dist" / wheel.name).write_bytes(wheel.read_bytes())

        programs = new_environment(work / "git")
        os.environ["CCACHE_BASEDIR"] = name
        head = run("git", "-C", ROOT, "rev-parse", "HEAD").strip()
        run(programs / "pip", "install", *LIKE_DEV, f"git+{ROOT.as_uri()}@{head}")
        try_out(programs, example[1])


if __name__ == "__main__":
    main()
