"""Calls the `moonfuse` command on a workload."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from kinds import Arrays, Workload
from workloads import RAGGED


def inputs(name: str, batch: Arrays) -> Arrays:
    """The batch as Moonfuse gets it: without the peers' masks, and with rubbish in the padding."""
    given = {k: v.copy() for k, v in batch.items() if not k.startswith("_")}
    for key, counts in RAGGED[name].items():
        for axis, count in enumerate(counts):
            for row, n in zip(given[key], batch[count], strict=True) if count else ():
                row.swapaxes(0, axis)[n:] = np.nan if row.dtype.kind == "f" else -(10**9)
    return given


def output_of(verb: str, graph: str, *flags: str) -> str:
    """What `moonfuse` prints. Its failure ends the script."""
    command = [os.environ.get("MOONFUSE", "build/moonfuse"), verb, graph, *flags]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(command)}\n{done.stderr.strip()}\n{graph}: moonfuse {verb} exited {done.returncode}")
    return done.stdout


def call(verb: str, name: str, workload: Workload, folder: str, *extra: str) -> str:
    """Runs `moonfuse VERB graphs/NAME.lua` from the project's root and returns what it printed."""
    sizes, params, batch = workload
    tensors = Path(folder, "in.safetensors")
    save_file(params | inputs(name, batch), tensors)
    options = {k: v for k, v in sizes.items() if k != "batch"} | {"recipe": "reference"}
    definitions = [word for k, v in options.items() for word in ("-D", f"{k}={v}")]
    return output_of(verb, f"graphs/{name}.lua", "--in", str(tensors), *definitions, *extra)
