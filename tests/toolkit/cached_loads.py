"""usage: cached_loads.py PTX...: fails if a kernel loads through the read-only cache what it also stores.

Such a load may be moved above a barrier, which no emulator shows. NVIDIA's compiler makes one of any load that
may come from a `const __restrict__` parameter, even if it may also come from another.
"""

import re
import sys
from collections import defaultdict
from pathlib import Path


def origins_of(kernel):
    """For each register, the parameters that its address may have been made from."""
    origins, readers = defaultdict(set), defaultdict(list)
    for operation, target, sources in re.findall(r"([\w.]+)\s+(%rd\d+),([^;]*);", kernel):
        if operation.startswith("ld.param"):
            origins[target].add(sources.strip(" []"))
        elif not operation.startswith(("ld.", "atom.")):
            for source in re.findall(r"%rd\d+", sources):
                readers[source].append(target)
    changed = list(origins)
    while changed:
        source = changed.pop()
        for target in readers[source]:
            if not origins[source] <= origins[target]:
                origins[target] |= origins[source]
                changed.append(target)
    return origins


def stored_and_cached(kernel):
    origins = origins_of(kernel)

    def reached_by(operation):
        return {name for address in re.findall(rf"\b{operation}[^;\[]*\[(%rd\d+)", kernel) for name in origins[address]}

    return reached_by(r"st\.") & reached_by(r"ld\.global\.nc")


faults = [
    f"{path}: {parameter} is stored, and loaded through the read-only cache"
    for path in sys.argv[1:]
    for kernel in Path(path).read_text().split(".entry ")
    for parameter in sorted(stored_and_cached(kernel))
]
sys.exit("\n".join(faults) or 0)
