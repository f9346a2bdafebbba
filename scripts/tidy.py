"""Runs clang-tidy on the project's files in a build: tidy.py CLANG_TIDY BUILD [FILE ...]"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def own_sources(build: Path) -> list[Path]:
    commands = json.loads((build / "compile_commands.json").read_text())
    files = {Path(command["file"]) for command in commands}
    foreign = (build.resolve(), ROOT / ".venv")
    return sorted(f for f in files if not any(f.is_relative_to(folder) for folder in foreign))


def main() -> int:
    tidy, build, *chosen = sys.argv[1:]
    files = [Path(name) for name in chosen] or own_sources(Path(build))

    def passes(file: Path) -> bool:
        done = subprocess.run([tidy, "--quiet", "-p", build, file], capture_output=True, text=True)
        if done.returncode != 0:
            print(done.stdout or done.stderr, flush=True)
        return done.returncode == 0

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = sum(pool.map(passes, files))
    print(f"clang-tidy: {passed} of {len(files)} files pass")
    return 0 if files and passed == len(files) else 1


if __name__ == "__main__":
    sys.exit(main())
