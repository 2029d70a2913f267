"""What every section needs: the moonfuse command, and tables in Markdown."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MOONFUSE = os.environ.get("MOONFUSE", str(ROOT / "build/moonfuse"))
GRAPHS = ("acnn", "context_aware", "gp_gnn", "pcnn_att", "dec", "dualcor", "atlop")
RATIO = "Fastest peer ÷ Moonfuse"  # the heading by which the chart finds its figures in the docs

Row = Sequence[str | float]
Table = Iterator[Row]  # the header first


@dataclass
class Finished:
    printed: str
    seconds: float
    cpu_seconds: float
    peak_mb: float


def run(*command: str | Path, cache: str | None = None) -> Finished:
    """From the project's root. With `cache`, compiled programs are kept there."""
    environment = os.environ | {"MOONFUSE": MOONFUSE} | ({"MOONFUSE_CACHE": cache} if cache else {})
    with tempfile.TemporaryFile("w+") as printed, tempfile.TemporaryFile("w+") as notes:
        start = time.perf_counter()
        child = subprocess.Popen(command, stdout=printed, stderr=notes, cwd=ROOT, env=environment)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        printed.seek(0)
        notes.seek(0)
        if status:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{notes.read()}")
        return Finished(printed.read(), seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def figure(value: str | float) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def print_table(rows: Iterable[Row]) -> None:
    for number, row in enumerate(rows):
        print("|", " | ".join(map(figure, row)), "|", flush=True)
        if number == 0:
            print("| --- " * len(row) + "|")
