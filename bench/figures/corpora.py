"""Whole runs on the public corpora: reading, compiling, training and scoring."""

import hashlib
import json
import shlex
import shutil
import statistics
import tempfile
from argparse import Namespace
from dataclasses import asdict, dataclass
from pathlib import Path

from common import MOONFUSE, ROOT, Finished, Table, run
from experiments import EXPERIMENTS, SYSTEMS, Experiment

SEEDS = (0, 1, 2)


@dataclass
class Result:
    figures: dict[str, dict[str, float]]  # by test, then by key
    cpu_seconds: float  # of training


def arguments(words: str, data: Path, work: Path) -> list[str]:
    return [word.format(data=data.resolve(), work=work, model=work / "model") for word in shlex.split(words)]


def training_of(experiment: Experiment) -> str:
    return f"train {experiment.graph} {experiment.training} {experiment.flags}".strip()


def train(experiment: Experiment, flags: str, data: Path, work: Path, cache: str | None = None) -> Finished:
    if experiment.prepare:
        experiment.prepare(data.resolve(), work)
    return run(MOONFUSE, *arguments(f"{training_of(experiment)} {flags} --out {{model}}", data, work), cache=cache)


def train_and_score(experiment: Experiment, seed: int, args: Namespace) -> Result:
    threads, figures = f"--threads {args.threads}", {}
    with tempfile.TemporaryDirectory() as folder:
        trained = train(experiment, f"--seed {seed} {threads}", args.data, Path(folder))
        for test, words in experiment.tests.items():
            command = arguments(f"eval {words} --json {threads}", args.data, Path(folder))
            printed = json.loads(run(MOONFUSE, *command).printed)
            figures[test] = {key: printed[key] for key in experiment.figures}
    return Result(figures, trained.cpu_seconds)


def fingerprint() -> str:
    """Of the code that decides a score, so that a result is never reported for code that has changed since."""
    command = Path(shutil.which(MOONFUSE) or MOONFUSE)
    code = [command, *command.parent.glob("libmoonfuse.so"), ROOT / "tests/corpora/plant_noise.py"]
    code += [Path(__file__).with_name("experiments.py"), *sorted(ROOT.glob("graphs/**/*.lua"))]
    code += sorted(ROOT.glob("runtime/**/*.[ch]"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in code)).hexdigest()[:12]


def kept_result(experiment: Experiment, seed: int, args: Namespace) -> Result:
    """Trains only if no earlier call finished this run."""
    path = args.results / fingerprint() / f"{experiment.name}-seed-{seed}-threads-{args.threads}.json"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        partial.write_text(json.dumps(asdict(train_and_score(experiment, seed, args))))
        partial.replace(path)
    return Result(**json.loads(path.read_text()))


def summary(experiment: Experiment, args: Namespace) -> Table:
    seeds = args.seed or (SEEDS[:1] if experiment.is_long else SEEDS)
    results = [kept_result(experiment, seed, args) for seed in seeds]
    cpu_seconds = statistics.mean(result.cpu_seconds for result in results)
    for test in experiment.tests:
        for key in experiment.figures:
            values = [result.figures[test][key] for result in results]
            mean, extent = f"{statistics.mean(values):.2f}", f"{min(values):.2f} to {max(values):.2f}"
            each = ", ".join(f"{seed}: {value:.2f}" for seed, value in zip(seeds, values, strict=True))
            yield [f"`{experiment.name}`", test, f"`{key}`", mean, extent, each, cpu_seconds]


def chosen(experiments: list[Experiment], args: Namespace) -> list[Experiment]:
    return [experiment for experiment in experiments if not args.only or experiment.graph in args.only]


def epochs(args: Namespace) -> Table:
    """One epoch with its scoring, and the whole command from a cold cache, in seconds."""
    yield ["Graph", "An epoch", "With reading and compiling", "Peak MB"]
    for experiment in chosen(SYSTEMS, args):
        with tempfile.TemporaryDirectory() as folder:
            flags = f"--epochs 1 --threads {args.threads}"
            trained = train(experiment, flags, args.data, Path(folder), cache=f"{folder}/cache")
            last = json.loads(Path(folder, "model/metrics.jsonl").read_text().splitlines()[-1])
        yield [f"`{experiment.graph}`", last["seconds"], trained.seconds, trained.peak_mb]


def scores(args: Namespace) -> Table:
    """The scores in the docs, over seeds. A long run is only listed, unless it is named."""
    yield ["Name", "Scored", "Figure", "Mean", "Range", "By seed", "Processor seconds to train"]
    for experiment in chosen([EXPERIMENTS[name] for name in args.names or EXPERIMENTS], args):
        if experiment.is_long and not args.names:
            yield [f"`{experiment.name}`", f"Not run: `moonfuse {training_of(experiment)}`", "", "", "", "", ""]
        else:
            yield from summary(experiment, args)
