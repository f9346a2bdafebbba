"""Checks that includes point one way: python, cli -> runtime -> compiler -> templates."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
INCLUDE = re.compile(r'^\s*#\s*include\s*[<"]([\w./-]+)[>"]', re.MULTILINE)

LAYERS = {"python", "cli", "runtime", "compiler", "templates", "indexjit", "tests", "bench"}
ALLOWED = {
    "include": {"indexjit"},
    "templates": {"templates"},
    "compiler": {"compiler", "templates", "indexjit"},
    "runtime": {"runtime", "compiler", "templates", "indexjit"},
    "cli": {"cli", "runtime", "compiler", "templates", "indexjit"},
    "python": {"python", "cli", "runtime", "compiler", "templates", "indexjit"},
}
# Libraries that only one place may include.
CONFINED = {"llvm": "compiler/llvm/", "spdlog": "runtime/system/log.cpp", "nanobind": "python/"}
# The compiler is pure: it has no threads, devices or files.
IMPURE = {"thread", "pthread.h", "fstream", "filesystem", "dlfcn.h", "unistd.h"}


def objection(path: str, header: str) -> str | None:
    layer, target = path.partition("/")[0], header.partition("/")[0]
    if target in LAYERS and target not in ALLOWED[layer]:
        return f"{layer}/ may not depend on {target}/"
    if target in CONFINED and not path.startswith(CONFINED[target]):
        return f"only {CONFINED[target]} may include {target}"
    if layer == "compiler" and header in IMPURE:
        return "compiler/ may not use threads, devices or files"
    return None


def main() -> int:
    files = [
        file
        for layer in ALLOWED
        for file in sorted((ROOT / layer).rglob("*"))
        if file.suffix in (".h", ".c", ".cpp", ".cu", ".cuh")
    ]
    problems = [
        f"{path}: includes {header}, but {reason}"
        for path in (file.relative_to(ROOT).as_posix() for file in files)
        for header in INCLUDE.findall((ROOT / path).read_text())
        if (reason := objection(path, header))
    ]
    print("\n".join(problems) or f"includes point one way in {len(files)} files")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
