"""Whole runs on the public corpora: reading, compiling, training and scoring."""

import json
import shlex
import tempfile
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path

from common import MOONFUSE, Table, run

BERT = "--vectors google-bert/bert-base-uncased"
ECE = "--train {data}/ece/raw_data.txt --ids {data}/ece/train_ids.txt --dev-ids {data}/ece/dev_ids.txt"
DOCRED_TEST_DOCUMENTS = 300


@dataclass
class Recipe:
    graph: str
    training: str
    test: str
    variants: tuple[str, ...] = ("",)  # further flags, for each of the scores in the docs


SEMEVAL = ("--train {data}/semeval/TRAIN_FILE.TXT", "{data}/semeval/TEST_FILE_FULL.TXT")
GIDS = ("--train {data}/gids/test.tsv", "{data}/gids/dev.tsv", ("--seed 0", "--seed 1", "--seed 2"))
RECIPES = [
    Recipe("acnn", *SEMEVAL, ("", BERT, "--precision bf16")),
    Recipe("context_aware", "--train {work}/train.json", "{work}/test.json", ("", BERT)),
    Recipe(
        "gp_gnn",
        "--train {data}/webnlg/train_triples.json --dev {data}/webnlg/val_triples.json",
        "{data}/webnlg/test_triples.json",
        ("", "-D layers=2", "-D layers=1"),
    ),
    Recipe("pcnn_att", *GIDS),
    Recipe("dcre", *GIDS),
    Recipe("rbert", *SEMEVAL, ("--epochs 2 -D rate=3e-5",)),
    Recipe(
        "dualcor",
        ECE,
        "{data}/ece/raw_data.txt --ids {data}/ece/dev_ids.txt",
        ("--epochs 3 --batch 4 -D layers=2 -D rate=3e-4 -D warmup=0.05",),
    ),
]


def split_docred(data: Path, work: Path) -> None:
    documents = json.loads((data / "docred/train_annotated.json").read_text())
    (work / "train.json").write_text(json.dumps(documents[:-DOCRED_TEST_DOCUMENTS]))
    (work / "test.json").write_text(json.dumps(documents[-DOCRED_TEST_DOCUMENTS:]))


def train_and_score(recipe: Recipe, flags: str, data: Path) -> tuple[float, float, float, float]:
    """The score, the seconds of the last epoch and of the whole command, and its peak memory in MB."""
    with tempfile.TemporaryDirectory() as folder:
        work, model = Path(folder), Path(folder, "model")
        if "{work}" in recipe.training:
            split_docred(data, work)
        training, test = (
            [word.format(data=data.resolve(), work=work) for word in shlex.split(words)]
            for words in (f"{recipe.training} {flags}", recipe.test)
        )
        trained = run(MOONFUSE, "train", recipe.graph, *training, "--out", model, cache=str(work / "cache"))
        scores = json.loads(run(MOONFUSE, "eval", model, *test, "--json", cache=str(work / "cache")).printed)
        last = json.loads((model / "metrics.jsonl").read_text().splitlines()[-1])
    return scores["score"], last["seconds"], trained.seconds, trained.peak_mb


def chosen(args: Namespace) -> list[Recipe]:
    return [recipe for recipe in RECIPES if not args.only or recipe.graph in args.only]


def epochs(args: Namespace) -> Table:
    """One epoch with its scoring, and the whole command from a cold cache, in seconds."""
    yield ["Graph", "An epoch", "With reading and compiling", "Peak MB"]
    for recipe in chosen(args):
        yield [f"`{recipe.graph}`", *train_and_score(recipe, f"{recipe.variants[0]} --epochs 1", args.data)[1:]]


def scores(args: Namespace) -> Table:
    """Each system's score. This takes hours."""
    yield ["Graph", "Flags", "Score", "Seconds", "Peak MB"]
    for recipe in chosen(args):
        for flags in recipe.variants:
            score, _, seconds, peak_mb = train_and_score(recipe, flags, args.data)
            yield [f"`{recipe.graph}`", flags, f"{score:.2f}", seconds, peak_mb]
