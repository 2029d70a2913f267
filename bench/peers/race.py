"""Times one training step (forward, backward, update) in each peer and in Moonfuse.

usage: race.py MODEL... [--peers eager,compile,jax] [--peers-only] [--need RATIO] [--device cpu|cuda]
               [--bf16] [--infer] [--examples N] [--json] [further flags for `moonfuse bench`]

All run the same weights and batch, each in its own process. Compile time is reported apart.
With --infer, a step gives the outputs and the loss, and no gradients.
"""

import argparse
import json
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from frameworks import jax_ops, torch_ops, torch_optimizer
from kinds import Tensor, Tensors, Workload
from models import MODELS
from moonfuse_cli import call
from workloads import FROZEN, OPTIMIZER, make

RATE = 1e-5

Timing = dict[str, float]  # as `moonfuse bench --json` gives it


def torch_step(name: str, workload: Workload, args: argparse.Namespace) -> Callable[[], float]:
    import torch

    torch.backends.cudnn.allow_tf32 = False
    sizes, *arrays = workload
    params, batch = ({k: torch.from_numpy(v).to(args.device) for k, v in group.items()} for group in arrays)
    trained = [v.requires_grad_() for k, v in params.items() if k not in FROZEN.get(name, ())]
    optimizer = torch_optimizer(OPTIMIZER.get(name, "adam"), trained, RATE)
    ops = torch_ops()

    def forward() -> Tensors:
        with torch.autocast(args.device, torch.bfloat16, enabled=args.bf16):
            results = MODELS[name](ops, params, batch, sizes)
        return results if args.infer else {"loss": results["loss"]}

    if args.child == "compile":
        forward = torch.compile(forward, dynamic=False, mode="reduce-overhead" if args.device == "cuda" else None)

    def infer() -> float:
        with torch.no_grad():
            return forward()["loss"].item()

    def step() -> float:
        optimizer.zero_grad()
        value = forward()["loss"]
        value.backward()
        optimizer.step()
        return value.item()

    return infer if args.infer else step


def jax_step(name: str, workload: Workload, args: argparse.Namespace) -> Callable[[], float]:
    import jax
    import optax

    jax.config.update("jax_platforms", args.device)
    jax.config.update("jax_default_matmul_precision", "bfloat16" if args.bf16 else "float32")
    sizes, (params, batch) = workload[0], jax.device_put(workload[1:])
    if args.infer:
        forward = jax.jit(lambda params, batch: MODELS[name](jax_ops(), params, batch, sizes))
        return lambda: float(jax.block_until_ready(forward(params, batch))["loss"])
    frozen = {k: params.pop(k) for k in FROZEN.get(name, ())}
    kind = OPTIMIZER.get(name, "adam")
    optimizer = optax.sgd(RATE, 0.9) if kind == "momentum" else getattr(optax, kind)(RATE)
    ops, state = jax_ops(), [params, optimizer.init(params)]

    def update(params: Tensors, moments: Any, frozen: Tensors, batch: Tensors) -> tuple[Tensors, Any, Tensor]:
        value, grads = jax.value_and_grad(lambda p: MODELS[name](ops, p | frozen, batch, sizes)["loss"])(params)
        change, moments = optimizer.update(grads, moments, params)
        return optax.apply_updates(params, change), moments, value

    compiled = jax.jit(update, donate_argnums=(0, 1))

    def step() -> float:
        *state[:], value = jax.block_until_ready(compiled(*state, frozen, batch))
        return float(value)

    return step


def workload_of(name: str, args: argparse.Namespace) -> Workload:
    return make(name, batch=args.examples) if args.examples else make(name)


def measure(name: str, args: argparse.Namespace) -> Timing:
    step = (jax_step if args.child == "jax" else torch_step)(name, workload_of(name, args), args)
    start = time.perf_counter()
    loss = step()
    first = time.perf_counter() - start
    step()
    times: list[float] = []
    while len(times) < 3 or sum(times) < 3:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    peak = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
    return {"step_ms": 1e3 * statistics.median(times), "first_step_s": first, "peak_mb": peak, "loss": loss}


def run_peer(name: str, peer: str, args: argparse.Namespace) -> Timing:
    command = [sys.executable, __file__, name, "--child", peer, "--device", args.device] + ["--bf16"] * args.bf16
    command += ["--infer"] * args.infer + ["--examples", str(args.examples)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        sys.exit(f"{name}: the peer {peer} failed; --peers can leave it out")
    return json.loads(done.stdout.splitlines()[-1])


def report(name: str, timings: dict[str, Timing], as_json: bool) -> None:
    if as_json:
        print(json.dumps(timings), flush=True)
        return
    for who, timing in timings.items():
        figures = "{step_ms:10.2f} ms  first step {first_step_s:6.1f} s  {peak_mb:6.0f} MB  loss {loss:.5g}"
        print(f"{name:14}{who:8}", figures.format(**timing), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__, allow_abbrev=False)
    parser.add_argument("models", nargs="+", choices=MODELS)
    parser.add_argument("--peers", default="eager,compile,jax")
    parser.add_argument("--peers-only", action="store_true")
    parser.add_argument("--need", type=float, default=0, help="fail below this ratio over the fastest peer")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--bf16", action="store_true")
    parser.add_argument("--infer", action="store_true")
    parser.add_argument("--examples", type=int, default=0, help="in the batch, if not the published number")
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each model")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    args, flags = parser.parse_known_args()
    if args.child:
        print(json.dumps(measure(args.models[0], args)))
        return
    for setting in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # They hold OpenBLAS to older instructions.
        os.environ.pop(setting, None)
    flags += ["--target", "cuda"] * (args.device == "cuda") + ["--precision", "bf16"] * args.bf16
    flags += ["--program", "evaluate"] * args.infer
    ratios = {}
    for name in args.models:
        ours = {}
        if not args.peers_only:
            with tempfile.TemporaryDirectory() as folder:
                ours = json.loads(
                    call("bench", name, workload_of(name, args), folder, "--json", "-D", f"rate={RATE}", *flags)
                )
        peers = {peer: run_peer(name, peer, args) for peer in args.peers.split(",")}
        report(name, peers | dict(reversed(ours.items())), args.json)
        if ours:
            best = min(peers.values(), key=lambda r: r["step_ms"])
            tolerance = 3e-2 if args.bf16 else 1e-3
            rounding = 5e-7  # For a loss that should be 0, as dec's is for one example.
            if not math.isclose(ours["fused"]["loss"], best["loss"], rel_tol=tolerance, abs_tol=rounding):
                sys.exit(f"{name}: the first step's loss differs from the peer's")
            ratios[name] = best["step_ms"] / ours["fused"]["step_ms"]
    if ratios:
        summary = ", ".join(f"{name} {ratio:.2f}x" for name, ratio in ratios.items())
        print("over the fastest peer:", summary, file=sys.stderr if args.json else sys.stdout)
        sys.exit(min(ratios.values()) < args.need)


if __name__ == "__main__":
    main()
