"""ACNN's weights go from PyTorch to Moonfuse and back, and each side predicts the other's labels."""

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import nn

MOONFUSE = os.environ.get("MOONFUSE", "build/moonfuse")
SAMPLE = Path("graphs/samples/sentences.txt")
WORD, POSITION, FILTERS, FARTHEST = 16, 4, 32, 61
OPTIONS = ["-Drecipe=reference", f"-Dword={WORD}", f"-Dposition={POSITION}", f"-Dfilters={FILTERS}"]
EXAMPLES = re.findall(r'^\d+\t"(.*)"\t(.*)$', SAMPLE.read_text(), re.MULTILINE)


class Acnn(nn.Module):
    def __init__(self, words, labels):
        super().__init__()
        self.ids, self.labels = {word: at for at, word in enumerate(words)}, labels
        self.embed, self.position = nn.Embedding(len(words), WORD), nn.Embedding(2 * FARTHEST + 1, POSITION)
        self.conv = nn.Conv1d(WORD + 2 * POSITION, FILTERS, 3, padding=1)
        self.U = nn.Parameter(0.1 * torch.randn(FILTERS, len(labels)))
        self.relation = nn.Parameter(0.1 * torch.randn(len(labels), FILTERS))

    def forward(self, sentence):
        words = split(sentence)
        entities = [len(split(sentence.split(tag)[0])) - 1 for tag in ("</e1>", "</e2>")]
        x = self.embed(torch.tensor([self.ids.get(word, self.ids["<unk>"]) for word in words]))
        places = [self.position(at - torch.arange(len(words)) + FARTHEST) for at in entities]
        focus = sum((x @ x[at]).softmax(0) for at in entities) / 2
        features = self.conv((torch.cat([x, *places], -1) * focus[:, None]).T).T.tanh()
        pooled = (features * (features @ self.U @ self.relation).softmax(0)).amax(0)
        return (pooled / pooled.norm() - self.relation).norm(dim=-1)

    def predict(self):
        return [self.labels[self(sentence).argmin()] for sentence, _ in EXAMPLES]


def split(sentence):
    return re.findall(r"[^\W_]+|\S", re.sub(r"</?e[12]>", " ", sentence).lower())


def moonfuse(*words):
    return subprocess.run([MOONFUSE, *words], check=True, stdout=subprocess.PIPE, text=True).stdout


def check_agreement(model, folder):
    answers = [
        json.loads(line)["relations"][0]["relation"] for line in moonfuse("predict", folder, SAMPLE).splitlines()
    ]
    right = sum(answer == label for answer, (_, label) in zip(answers, EXAMPLES, strict=True))
    assert answers == model.predict()
    assert right > len(EXAMPLES) / 2, right
    print(f"{folder.name}: all {len(answers)} labels agree, and {right} are right")


def from_pytorch(work):
    words = ["<pad>", "<unk>", *sorted({word for sentence, _ in EXAMPLES[:200] for word in split(sentence)})]
    labels = sorted({label for _, label in EXAMPLES})
    model = Acnn(words, labels)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for sentence, label in EXAMPLES * 4:
        optimizer.zero_grad()
        nn.functional.cross_entropy(-10 * model(sentence), torch.tensor(labels.index(label))).backward()
        optimizer.step()
    save_file(model.state_dict(), work / "weights")
    (work / "vocab").write_text("\n".join(words))
    (work / "labels").write_text("\n".join(labels))
    files = [f"--{name}={work / name}" for name in ("weights", "vocab", "labels")]
    moonfuse("import", "acnn", *files, "--rename", "embed.=word.", "--out", work / "imported", *OPTIONS)
    check_agreement(model, work / "imported")


def to_pytorch(work):
    folder = work / "trained"
    moonfuse("train", "acnn", "--train", SAMPLE, "--out", folder, *OPTIONS, "-Dloss=cross_entropy", "-Drate=0.01")
    task = json.loads((folder / "task.json").read_text())
    model = Acnn(task["words"], task["labels"]["names"])
    weights = load_file(folder / "weights.safetensors")
    model.load_state_dict({name.replace("word.", "embed."): weight for name, weight in weights.items()})
    check_agreement(model, folder)


torch.manual_seed(0)
torch.set_num_threads(1)
with tempfile.TemporaryDirectory() as scratch:
    from_pytorch(Path(scratch))
    to_pytorch(Path(scratch))
