"""Moonfuse against PyTorch and JAX."""

import json
import sys
from argparse import Namespace
from statistics import median

from common import RATIO, ROOT, Row, Table, run
from workloads import SIZES

PEERS = {"eager": "PyTorch", "compile": "`torch.compile`", "jax": "JAX"}
BULK = 4  # times the training batch
OUTRUN = 1.5  # times the fastest peer's step; a slower peer is not raced again

Race = dict[str, dict[str, float]]  # by runner, as `moonfuse bench --json` gives it


def race(graph: str, *flags: str, script: str = "race.py") -> Race:
    return json.loads(run(sys.executable, ROOT / "bench/peers" / script, graph, "--json", *flags).printed)


def peer_times(found: Race) -> dict[str, float]:
    return {peer: found[peer]["step_ms"] for peer in PEERS if peer in found}


def ratio(found: Race) -> float:
    return min(peer_times(found).values()) / found["fused"]["step_ms"]


def training(args: Namespace) -> Table:
    """A training step in ms, then peak memory in MB."""
    runners = {"fused": "Moonfuse", "unfused": "Unfused"} | PEERS
    yield ["Graph", *runners.values(), RATIO, "First step, s", *(f"{r}, MB" for r in runners.values())]
    for graph in args.graphs:
        found = race(graph, *["--bf16"] * args.bf16)
        times, peaks = ([found[runner][key] for runner in runners] for key in ("step_ms", "peak_mb"))
        yield [f"`{graph}`", *times, ratio(found), found["fused"]["first_step_s"], *peaks]


def inference(args: Namespace) -> Table:
    """The outputs of one example and of many, in ms."""
    yield ["Graph", "Batch", "Moonfuse", *PEERS.values(), RATIO]
    for graph in args.graphs:
        for batch in ("1", str(BULK * SIZES[graph]["batch"][0])):
            found = race(graph, "--infer", "--examples", batch, "--fused-only", *["--bf16"] * args.bf16)
            yield [f"`{graph}`", batch, *(found[runner]["step_ms"] for runner in ("fused", *PEERS)), ratio(found)]


def zoo_row(model: str, race_count: int) -> Row:
    """Only the first race checks the results and runs every peer."""
    races = [race(model, "--scaling", script="zoo.py")]
    times = peer_times(races[0])
    rivals = [peer for peer in times if times[peer] <= OUTRUN * min(times.values())]
    for _ in range(race_count - 1):
        races.append(race(model, "--scaling", "--no-check", "--peers", ",".join(rivals), script="zoo.py"))

    def medians(runner: str) -> list[float]:
        return [median(found[runner][key] for found in races) for key in ("step_ms", "peak_mb")]

    fastest = min(rivals, key=medians)
    speed_up = median(found["one_thread"]["step_ms"] / found["two_threads"]["step_ms"] for found in races)
    return [f"`{model}`", *medians("fused"), PEERS[fastest], *medians(fastest), median(map(ratio, races)), speed_up]


def zoo(args: Namespace) -> Table:
    """A training step of each model of the zoo. Each figure, the ratios too, is a median over the races."""
    yield ["Model", "Moonfuse, ms", "MB", "Fastest peer", "Its ms", "Its MB", RATIO, "Speed-up on two threads"]
    for model in args.models:
        yield zoo_row(model, args.races)
