"""Inspects a wheel, and tries it in a clean environment of this Python: check_wheel.py WHEEL"""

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
RUNTIMES = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so|ld-linux")
THREADS_TEST = ROOT / "tests/python/test_python_threads.py"


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def require(holds: object, problem: str) -> None:
    if not holds:
        sys.exit(f"check_wheel: {problem}")


def inspect_metadata(folder: Path) -> None:
    (metadata,) = folder.glob("*.dist-info")
    for notice in [ROOT / "LICENSE", *(ROOT / "licenses").iterdir()]:
        name = notice.relative_to(ROOT)
        require((metadata / "licenses" / name).exists(), f"the wheel lacks {name}")
    entries = importlib.metadata.Distribution.at(metadata).entry_points
    backends = entries.select(group="torch_dynamo_backends", name="indexjit")
    require(backends, "the wheel lacks the entry point of the torch.compile backend")
    for backend in backends:
        source = folder.joinpath(*backend.module.split("."), "__init__.py")
        require(source.exists(), f"the wheel lacks {backend.module}")


def inspect(wheel: Path, folder: Path) -> None:
    size = wheel.stat().st_size
    require(size < MAX_BYTES, f"the wheel has {size} bytes")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder, [name for name in archive.namelist() if name[-1] != "/"])
    for name in ("py.typed", "_core.pyi"):
        require((folder / "indexjit" / name).exists(), f"the wheel lacks {name}")
    files = [file for file in folder.glob("indexjit/**/*") if file.is_file()]
    binaries = [file for file in files if file.suffix not in (".py", ".pyi", ".typed")]
    require(len(binaries) == 1, f"expected only the extension, but found {binaries}")
    require(len(list(folder.iterdir())) == 2, "the wheel holds more than the package")
    inspect_metadata(folder)
    headers = run("readelf", "--wide", "--dynamic", "--sections", binaries[0])
    require(".symtab" not in headers, "the extension is not stripped")
    require(not re.search("RPATH|RUNPATH", headers), "the extension has a search path")
    needed = re.findall(r"\(NEEDED\).*\[(.+)\]", headers)
    require(needed and all(map(RUNTIMES.match, needed)), f"the extension needs {needed}")
    exported = run("nm", "--dynamic", "--defined-only", "--just-symbols", binaries[0]).split()
    require(exported == ["PyInit__core"], f"the extension exports {exported}")
    print(f"{wheel.name}: {size / 1e6:.1f} MB; needs {', '.join(needed)}")


def try_out(wheel: Path, environment: Path) -> None:
    examples = re.findall(r"^```python\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)
    require(examples, "the README has no Python example")
    venv.create(environment, with_pip=True, symlinks=True)
    programs = environment / "bin"
    run(programs / "pip", "install", wheel, "pytest")
    run(programs / "python", "-I", "-c", examples[0])
    run(programs / "indexjit", "info")
    # Outside the tree, so that pytest takes none of its settings.
    test = Path(THREADS_TEST.name)
    test.write_bytes(THREADS_TEST.read_bytes())
    subprocess.run([programs / "python", "-I", "-m", "pytest", "--quiet", test], check=True)
    print("The README's example, the command and calls from several threads work")


def main() -> None:
    require(len(sys.argv) == 2, "expected one wheel")
    wheel = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        os.chdir(work)
        os.environ.update(INDEXJIT_TIER="jit", INDEXJIT_CACHE_DIR=str(work / "cache"))
        os.environ["PIP_DISABLE_PIP_VERSION_CHECK"] = "1"
        inspect(wheel, work / "unpacked")
        try_out(wheel, work / "environment")


if __name__ == "__main__":
    main()
