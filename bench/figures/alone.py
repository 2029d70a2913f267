"""Moonfuse by itself: how it scales, how soon it starts, and its products."""

import json
import re
import tempfile
from argparse import Namespace
from pathlib import Path

from common import MOONFUSE, Table, run
from workloads import SIZES

REFERENCE = ("-D", "recipe=reference")
PRODUCTS = [(42, 128, 512), (612, 300, 500), (12000, 180, 230), (608, 500, 19), (1200, 768, 3072), (1200, 3072, 768),
            (512, 1600, 128), (1024, 9000, 256), (2048, 2048, 2048)]  # fmt: skip
LAYOUTS = ("mk,kn->mn", "mk,nk->mn", "km,kn->mn")


def bench_ms(graph: str, threads: int, batch: int) -> float:
    flags = ("--threads", str(threads), "--batch", str(batch))
    return json.loads(run(MOONFUSE, "bench", graph, *REFERENCE, "--fused-only", "--json", *flags).printed)["fused"][
        "step_ms"
    ]


def scaling(args: Namespace) -> Table:
    """A training step on random inputs, in ms: the least of several runs."""
    yield ["Graph", "One thread", "Two threads", "Speed-up", "Larger batch", "Its time", "Ratio"]
    for graph in args.graphs:
        batch, factor, runs = SIZES[graph]["batch"][0], *((4, 1) if graph == "dualcor" else (10, 3))
        trials = ((1, batch), (2, batch), (2, factor * batch))
        rounds = [[bench_ms(graph, *trial) for trial in trials] for _ in range(runs)]
        one, two, large = map(min, zip(*rounds, strict=True))
        yield [f"`{graph}`", one, two, one / two, f"{factor}×", large, large / two]


def starts(args: Namespace) -> Table:
    """Seconds from the command to a loaded training program, with an empty cache and then a warm one."""
    yield ["Graph", "Cold", "Warm"]
    for graph in args.graphs:
        with tempfile.TemporaryDirectory() as cache:
            reports = [run(MOONFUSE, "explain", graph, "--profile", "--batch", "1", cache=cache).printed for _ in "12"]
        yield [f"`{graph}`", *(float(re.findall(r"ready in ([\d.]+) s", report)[0]) for report in reports)]


def product_speed(shape: tuple[int, int, int], layout: str, blas: str) -> str:
    options = [f"-D{key}={value}" for key, value in zip(("rows", "depth", "columns"), shape, strict=True)]
    script = Path("bench/product.lua")
    report = run(MOONFUSE, "explain", script, *options, f"-Dequation={layout}", "--blas", blas, "--profile").printed
    return re.findall(r"(\d+)% of peak", report)[0]


def products(_: Namespace) -> Table:
    """Percent of the measured peak. A cell has three layouts: plain, right operand transposed, and left."""
    yield ["Rows × depth × columns", "Tiles", "OpenBLAS"]
    for shape in PRODUCTS:
        pairs = [[product_speed(shape, layout, blas) for blas in ("never", "always")] for layout in LAYOUTS]
        yield [" × ".join(map(str, shape)), *map(", ".join, zip(*pairs, strict=True))]
