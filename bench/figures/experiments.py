"""The runs on public corpora that the docs give scores for. In their arguments, {data} is the folder of corpora,
{work} holds what `prepare` wrote, and {model} is the trained model."""

import csv
import gzip
import itertools
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file

from common import ROOT, run

DOCRED_TEST_DOCUMENTS = 300


@dataclass(frozen=True)
class Experiment:
    name: str
    graph: str
    training: str  # the arguments of `train`
    tests: dict[str, str]  # the arguments of each `eval`, by what it scores
    flags: str = ""  # further ones for `train`
    figures: tuple[str, ...] = ("score",)  # keys of `eval --json`
    prepare: Callable[[Path, Path], None] | None = None  # given {data} and {work}
    is_long: bool = False  # such a one runs only when it is named, and with one seed

    def variant(self, name: str, flags: str, is_long: bool = False) -> "Experiment":
        return replace(self, name=f"{self.name}-{name}", flags=flags, is_long=is_long)


def split_docred(data: Path, work: Path) -> None:
    documents = json.loads((data / "docred/train_annotated.json").read_text())
    (work / "train.json").write_text(json.dumps(documents[:-DOCRED_TEST_DOCUMENTS]))
    (work / "test.json").write_text(json.dumps(documents[-DOCRED_TEST_DOCUMENTS:]))
    for document in documents:
        for mention in itertools.chain(*document["vertexSet"]):
            del mention["type"]
    (work / "untyped.json").write_text(json.dumps(documents[-DOCRED_TEST_DOCUMENTS:]))


def plant_noise(percent: int, data: Path, work: Path) -> None:
    script = ROOT / "tests/corpora/plant_noise.py"
    run(sys.executable, script, "plant", data / "gids/test.tsv", work / "noisy.tsv", str(percent))


def rows_of(sentence: dict[str, Any]) -> list[list[str]]:
    """A row for each two entities of a sentence in SpERT's form, or one for each of their relations, head first."""
    tokens, rows = sentence["tokens"], []
    names = [" ".join(tokens[entity["start"] : entity["end"]]) for entity in sentence["entities"]]
    for two in itertools.combinations(range(len(names)), 2):
        facts = [(f["head"], f["tail"], f["type"]) for f in sentence["relations"] if {f["head"], f["tail"]} == set(two)]
        for head, tail, relation in facts or [(*two, "no_relation")]:
            rows.append([" ".join(tokens), names[head], names[tail], relation])
    return rows


def tabulate_conll04(data: Path, work: Path) -> None:
    for part in ("train", "dev", "test"):
        with (work / f"{part}.csv").open("w", newline="") as file:
            table = csv.writer(file)
            table.writerow(["text", "head", "tail", "relation"])
            for sentence in json.loads((data / f"conll04/{part}_triples.json").read_text()):
                table.writerows(rows_of(sentence))


def on_conll04(graph: str) -> list[Experiment]:
    whole = "{data}/conll04/%s_triples.json"
    tests = {"sentences": "{model} " + whole % "test", "rows": "{model} {work}/test.csv"}
    return [
        Experiment(name, graph, f"--train {files % 'train'} --dev {files % 'dev'}", tests, prepare=tabulate_conll04)
        for name, files in ((f"{graph}-conll04", whole), (f"{graph}-conll04-rows", "{work}/%s.csv"))
    ]


def read_idx(path: Path) -> np.ndarray:
    """Bytes, after a header whose fourth byte is the number of axes, and which then has their sizes."""
    content = gzip.decompress(path.read_bytes())
    shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)


def convert_fashion_mnist(data: Path, work: Path) -> None:
    for part, prefix in (("train", "train"), ("test", "t10k")):
        image = read_idx(data / f"fashion-mnist/{prefix}-images-idx3-ubyte.gz")
        label = read_idx(data / f"fashion-mnist/{prefix}-labels-idx1-ubyte.gz")
        save_file({"image": image[..., None], "label": label}, work / f"{part}.safetensors")


ACNN = Experiment(
    "acnn",
    "acnn",
    "--train {data}/semeval/TRAIN_FILE.TXT",
    {"test": "{model} {data}/semeval/TEST_FILE_FULL.TXT"},
)
CONTEXT_AWARE = Experiment(
    "context_aware",
    "context_aware",
    "--train {work}/train.json",
    {"test": "{model} {work}/test.json", "test without types": "{model} {work}/untyped.json"},
    figures=("score", "ign_f1"),
    prepare=split_docred,
)
GP_GNN = Experiment(
    "gp_gnn",
    "gp_gnn",
    "--train {data}/webnlg/train_triples.json --dev {data}/webnlg/val_triples.json",
    {"test": "{model} {data}/webnlg/test_triples.json"},
    figures=("score", "macro_f1"),
)
PCNN_ATT = Experiment("pcnn_att", "pcnn_att", "--train {data}/gids/test.tsv", {"test": "{model} {data}/gids/dev.tsv"})
DCRE = Experiment(
    "dcre",
    "dcre",
    PCNN_ATT.training,
    {"PCNN+ATT": "{model}/stages/encoder {data}/gids/dev.tsv", "DCRE": "{model} {data}/gids/dev.tsv"},
)
RBERT = replace(
    ACNN,
    name="rbert",
    graph="rbert",
    tests=ACNN.tests | {"test, in int8": ACNN.tests["test"] + " --precision int8"},
    flags="--precision bf16",
    is_long=True,
)
DUALCOR = Experiment(
    "dualcor",
    "dualcor",
    "--train {data}/ece/raw_data.txt --ids {data}/ece/train_ids.txt --dev-ids {data}/ece/dev_ids.txt",
    {
        "development": "{model} {data}/ece/raw_data.txt --ids {data}/ece/dev_ids.txt --precision bf16",
        "test": "{model} {data}/ece/raw_data.txt --ids {data}/ece/test_ids.txt --precision bf16",
    },
    flags="-D lower_case=true --precision bf16",
    figures=("score", "eae_f1", "cet_f1"),
    is_long=True,
)
ATLOP = replace(
    CONTEXT_AWARE,
    name="atlop",
    graph="atlop",
    tests={"test": "{model} {work}/test.json --precision bf16"},
    flags="--precision bf16",
    is_long=True,
)
JOINT = Experiment(
    "joint",
    "joint",
    "--train {data}/conll04/train_triples.json --dev {data}/conll04/dev_triples.json",
    {"test": "{model} {data}/conll04/test_triples.json"},
    figures=("score", "strict_f1", "entity_f1"),
)
JOINT_WEBNLG = replace(
    GP_GNN,
    name="joint-webnlg",
    graph="joint",
    flags="--pretrained sentence-transformers/all-MiniLM-L6-v2 --epochs 14 -D rate=3e-4 --precision bf16",
    figures=("score",),
    is_long=True,
)
RESNET = Experiment(
    "resnet",
    "resnet",
    "--train {work}/train.safetensors",
    {"test": "{model} {work}/test.safetensors"},
    figures=("accuracy",),
    prepare=convert_fashion_mnist,
)


def with_noise(percent: int) -> Experiment:
    prepare = partial(plant_noise, percent)
    return replace(DCRE, name=f"dcre-noise-{percent}", training="--train {work}/noisy.tsv", prepare=prepare)


BERT = "--vectors google-bert/bert-base-uncased"
SYSTEMS = [ACNN, CONTEXT_AWARE, GP_GNN, PCNN_ATT, DCRE, RBERT, DUALCOR, ATLOP]
EXPERIMENTS = {
    experiment.name: experiment
    for experiment in (
        *SYSTEMS,
        JOINT,
        JOINT.variant("roberta", "--pretrained FacebookAI/roberta-base --precision bf16", is_long=True),
        JOINT_WEBNLG,
        RESNET,
        ACNN.variant("bf16", "--precision bf16"),
        ACNN.variant("vectors", BERT, is_long=True),
        CONTEXT_AWARE.variant("vectors", BERT, is_long=True),
        with_noise(20),
        with_noise(40),
        *on_conll04("acnn"),
        *on_conll04("context_aware"),
        *on_conll04("gp_gnn"),
    )
}
