"""Prints each import that runs against the layers, and each circle of files that is not meant to be one.

usage, from the repository's root: layers.py BUILD_FOLDER
"""

import re
import subprocess
import sys
from pathlib import Path

# What each folder may import from, besides itself and what those may.
BELOW = {
    "compiler/cli": ["compiler/model"],
    "compiler/model": ["compiler/data", "compiler/backend", "runtime/train"],
    "compiler/data": ["compiler/script", "runtime/data"],
    "compiler/script": ["compiler/ir"],
    "compiler/backend": ["compiler/passes", "runtime/cuda"],
    "compiler/passes": ["compiler/ir"],
    "compiler/ir": ["compiler/base"],
    "compiler/base": ["runtime/cpu"],
    "runtime/train": ["runtime", "runtime/data"],
    "runtime/export": ["compiler/model"],  # its interface of text is a client of the library
    "runtime": ["runtime/cpu", "runtime/cuda"],
    "runtime/data": ["runtime/core"],
    "runtime/cuda": ["runtime/core"],
    "runtime/cpu": ["runtime/core"],
    "runtime/core": [],
}
# Ops' rules build other ops, and lowering an element lowers those that it reads.
MEANT_CIRCLES = ["compiler/ir/ops/", "compiler/passes/lower/"]


def reachable(edges, start):
    seen, pending = set(), [start]
    while pending:
        new = set(edges.get(pending.pop(), ())) - seen
        seen |= new
        pending += new
    return seen


def layer_of(path):
    parts = Path(path).parts
    return "/".join(parts[:2]) if len(parts) > 2 else parts[0]


def calls(build):
    """For each source file, those whose symbols it uses."""
    objects = {re.sub(r".*\.dir/", "", str(path))[:-2]: path for path in build.glob("CMakeFiles/*.dir/**/*.c.o")}
    objects = {source: path for source, path in objects.items() if layer_of(source) in BELOW and Path(source).exists()}
    homes, wanted = {}, {source: set() for source in objects}
    for source, path in objects.items():
        for line in subprocess.check_output(["nm", "-gP", path], text=True).splitlines():
            symbol, kind = line.split()[:2]
            if kind == "U":
                wanted[source].add(symbol)
            elif symbol.startswith(("mf_", "moonfuse_")):
                homes[symbol] = source
    return {source: {homes[symbol] for symbol in symbols if symbol in homes} for source, symbols in wanted.items()}


def includes():
    for path in Path("compiler").rglob("*.[ch]"):
        names = re.findall(r'^#include "(.*)"', path.read_text(), re.MULTILINE)
        yield str(path), {f"compiler/{name}" for name in names if Path("compiler", name).exists()}


def faults(edges):
    for source, targets in [*edges.items(), *includes()]:
        allowed = reachable(BELOW, layer_of(source)) | {layer_of(source)}
        for target in targets:
            if layer_of(source) in BELOW and layer_of(target) in BELOW and layer_of(target) not in allowed:
                yield f"{source} imports {target}"
    reach = {source: reachable(edges, source) for source in edges}
    for circle in {tuple(sorted(other for other in reach[one] if one in reach[other])) for one in edges}:
        if circle and not any(all(file.startswith(folder) for file in circle) for folder in MEANT_CIRCLES):
            yield "a circle: " + " ".join(circle)


if __name__ == "__main__":
    found = calls(Path(sys.argv[1]))
    assert len(found) > 100, "the build's object files were not found"
    print(*sorted(faults(found)), sep="\n", end="")
