"""Moonfuse against PyTorch and JAX."""

import json
import sys
from argparse import Namespace

from chart import draw
from common import ROOT, Table, run
from workloads import SIZES

PEERS = {"eager": "PyTorch", "compile": "`torch.compile`", "jax": "JAX"}
BULK = 4  # times the training batch

Race = dict[str, dict[str, float]]  # by runner, as `moonfuse bench --json` gives it


def race(graph: str, *flags: str) -> Race:
    return json.loads(run(sys.executable, ROOT / "bench/peers/race.py", graph, "--json", *flags).printed)


def ratio(found: Race) -> float:
    return min(found[peer]["step_ms"] for peer in PEERS) / found["fused"]["step_ms"]


def training(args: Namespace) -> Table:
    """A training step in ms, then peak memory in MB. With every graph, it redraws docs/speed.svg."""
    runners, races = {"fused": "Moonfuse", "unfused": "Unfused"} | PEERS, {}
    yield [
        "Graph",
        *runners.values(),
        "Fastest peer ÷ Moonfuse",
        "First step, s",
        *(f"{r}, MB" for r in runners.values()),
    ]
    for graph in args.graphs:
        found = races[graph] = race(graph, *["--bf16"] * args.bf16)
        times, peaks = ([found[runner][key] for runner in runners] for key in ("step_ms", "peak_mb"))
        yield [f"`{graph}`", *times, ratio(found), found["fused"]["first_step_s"], *peaks]
    if races.keys() == SIZES.keys() and not args.bf16:
        (ROOT / "docs/speed.svg").write_text(draw({graph: ratio(found) for graph, found in races.items()}))


def inference(args: Namespace) -> Table:
    """The outputs of one example and of many, in ms."""
    yield ["Graph", "Batch", "Moonfuse", *PEERS.values(), "Fastest peer ÷ Moonfuse"]
    for graph in args.graphs:
        for batch in ("1", str(BULK * SIZES[graph]["batch"][0])):
            found = race(graph, "--infer", "--examples", batch, "--fused-only", *["--bf16"] * args.bf16)
            yield [f"`{graph}`", batch, *(found[runner]["step_ms"] for runner in ("fused", *PEERS)), ratio(found)]
