"""Runs the CUDA tests and benchmarks on a machine with an NVIDIA GPU, within 8 minutes.

It needs this checkout and a built wheel, and neither LLVM nor the CUDA toolkit. The wheel, and any
Python package that is missing, go into a temporary folder; downloads are not counted in the time.
"""

import argparse
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TESTS = ROOT / "tests/cuda/device"
STAND_IN = ROOT / "build/tests/cuda"
PACKAGES = ["numpy", "pytest", "ml_dtypes", "torch"]  # PyTorch brings NVRTC.

TEST_SECONDS, TOTAL_SECONDS = 200, 470
LAST_WORKLOAD_SECONDS = 45  # The benchmark starts no workload so close to the end.
ROUNDS_ON_A_GPU = 5  # Of random statements. A driver loads a kernel far faster than the stand-in.


def install(wheel: Path, folder: Path) -> None:
    if not zipfile.is_zipfile(wheel):
        raise SystemExit(f"{wheel} is not a wheel: build one with ./dev wheel")
    with zipfile.ZipFile(wheel) as archive:
        if "indexjit/__init__.py" not in archive.namelist():
            raise SystemExit(f"{wheel} is not indexjit's wheel")
        archive.extractall(folder)


def install_missing(folder: Path) -> None:
    if missing := [name for name in PACKAGES if importlib.util.find_spec(name) is None]:
        print(f"Installing {', '.join(missing)} into a temporary folder", flush=True)
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", folder]
        if subprocess.run([*pip, *missing]).returncode != 0:
            raise SystemExit(f"pip could not install {', '.join(missing)}")


def python(*arguments: object, deadline: float | None = None) -> tuple[bool, str]:
    """Whether it succeeded, and what it printed."""
    try:
        done = subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=ROOT,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=None if deadline is None else max(deadline - time.monotonic(), 0),
        )
    except subprocess.TimeoutExpired as error:
        return False, (error.output or b"").decode(errors="replace") + "\nstopped: out of time\n"
    return done.returncode == 0, done.stdout.decode(errors="replace")


def require_cuda() -> None:
    works, info = python("-m", "indexjit", "info")
    if not works:
        raise SystemExit(f"{info}The wheel doesn't run here. Is it built for this Python?")
    line = next(line for line in info.splitlines() if line.startswith("CUDA: "))
    if not re.fullmatch(r"CUDA: driver .*; NVRTC [\d.]+", line):
        raise SystemExit(line)
    print(line, flush=True)


def run_tests(rehearse: bool, deadline: float | None) -> bool:
    """Each file has a process of its own, since compiling takes most of the time."""
    files = sorted(TESTS.glob("check_*.py"), reverse=True)
    if not rehearse and shutil.which("cc") is None:
        print("check_exports.py: left out, since it needs a C compiler")
        files.remove(TESTS / "check_exports.py")

    def passes(file: Path) -> bool:
        passed, report = python("-m", "pytest", "-q", "-pno:cacheprovider", file, deadline=deadline)
        print(f"{file.name}: {report.splitlines()[-1] if passed else report}", flush=True)
        return passed

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return all(list(pool.map(passes, files)))


def run_benchmark(rehearse: bool, deadline: float | None) -> bool:
    flags = ["--rehearse"] if rehearse else []
    if deadline is not None:
        flags.append(f"--seconds={deadline - time.monotonic() - LAST_WORKLOAD_SECONDS}")
    finished, report = python("-u", ROOT / "bench/gpu.py", *flags, deadline=deadline)
    print(report, end="", flush=True)
    return finished


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument(
        "--rehearse",
        action="store_true",
        help="without a GPU: use the stand-in driver of ./dev build, tiny sizes and no time limit",
    )
    options = parser.parse_args()
    if options.rehearse and not (STAND_IN / "libcuda.so.1").exists():
        raise SystemExit("the stand-in driver is not built: run ./dev build")
    with tempfile.TemporaryDirectory(prefix="indexjit-gpu-") as name:
        packages = Path(name, "packages")
        install(options.wheel, packages)
        install_missing(packages)
        search = [str(packages), *filter(None, [os.environ.get("PYTHONPATH")])]
        os.environ.update(PYTHONPATH=os.pathsep.join(search), INDEXJIT_CACHE_DIR=f"{name}/cache")
        if options.rehearse:
            os.environ["LD_LIBRARY_PATH"] = str(STAND_IN)
        else:
            os.environ.setdefault("INDEXJIT_TEST_ROUNDS", str(ROUNDS_ON_A_GPU))

        start = time.monotonic()
        limits = [None if options.rehearse else start + s for s in (TEST_SECONDS, TOTAL_SECONDS)]
        require_cuda()
        tested = run_tests(options.rehearse, limits[0])
        timed = run_benchmark(options.rehearse, limits[1])
    print(
        f"tests {'passed' if tested else 'FAILED'}, benchmark {'finished' if timed else 'FAILED'},"
        f" in {time.monotonic() - start:.0f} s"
    )
    return 0 if tested and timed else 1


if __name__ == "__main__":
    sys.exit(main())
