"""Times `moonfuse predict` on a folder of short documents, beside the same joint model in PyTorch.

usage: joint.py MODEL SENTENCES [--documents N], where MODEL is a folder that `train joint` wrote with a BERT or a
RoBERTa, and SENTENCES is a file in SpERT's form. Each document is one of its sentences.

Moonfuse's time is the whole command: starting, reading, tokenizing and printing. PyTorch's is the model alone, on
padded batches that are ready beforehand, at its best batch size.
"""

import argparse
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from timing import unpin_openblas

MOONFUSE = os.environ.get("MOONFUSE", "build/moonfuse")
BATCH_SIZES, PEER_SENTENCES = (1, 4, 16), 864

Batch = dict[str, Tensor]


def shape_of(word: str) -> int:
    if word[0].isupper():
        return 2 if word[1:2].islower() else 3
    return 1 if word[0].isalpha() else 4 if word[0].isdigit() else 5


def example_of(text: str, tokenizer: Any, widest: int) -> Batch:
    words, pieces = list(re.finditer(r"[^\W_]+|\S", text)), tokenizer(text)
    shapes = [0, *(shape_of(word[0]) for word in words), 0]
    spans = [(a, b) for a in range(len(words)) for b in range(a, min(a + widest, len(words)))]
    lists = {
        "ids": pieces.input_ids,
        "mask": pieces.attention_mask,
        "piece": [pieces.char_to_token(word.start()) for word in words],
        "shape": [(shapes[at] * 6 + shapes[at + 1]) * 6 + shapes[at + 2] for at in range(len(words))],
        "first": [a for a, _ in spans],
        "last": [b for _, b in spans],
        "is_span": [1] * len(spans),
        "is_slot": [1] * min((len(words) + 1) // 2 + 2, 64, len(spans)),
    }
    return {name: torch.tensor(values) for name, values in lists.items()}


def pick(x: Tensor, places: Tensor) -> Tensor:
    return x[torch.arange(len(x)).view(-1, *[1] * (places.dim() - 1)), places]


def max_pool(x: Tensor, first: Tensor, last: Tensor) -> Tensor:
    """Over x[first..last], as the larger of two runs whose length is a power of two. An empty range gives 0."""
    words, levels = x.shape[1], [x]
    while 2 ** len(levels) <= words:
        levels.append(torch.maximum(levels[-1], levels[-1].roll(-(2 ** (len(levels) - 1)), 1)))
    table = torch.cat([*levels, torch.zeros_like(x[:, :1])], 1)
    level = (last - first + 1).clamp(min=1).log2().long()
    starts = [torch.where(first <= last, level * words + at, -1) for at in (first, last + 1 - 2**level)]
    return torch.maximum(pick(table, starts[0]), pick(table, starts[1]))


class Joint:
    """The equations of graphs/joint.lua, for inference."""

    def __init__(self, folder: Path, encoder: str) -> None:
        self.weights = load_file(folder / "weights.safetensors")
        config = transformers.AutoConfig.from_pretrained(encoder)
        self.encoder = transformers.AutoModel.from_config(config, add_pooling_layer=False).eval()
        self.encoder.load_state_dict({k[5:]: v for k, v in self.weights.items() if k.startswith("bert.")})

    def linear(self, name: str, x: Tensor) -> Tensor:
        return functional.linear(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def spans(self, word: Tensor, first: Tensor, last: Tensor) -> Tensor:
        ends = pick(self.linear("span.first", word), first) + pick(self.linear("span.last", word), last)
        inside = max_pool(self.linear("span.inside", word).relu(), first, last)
        return (ends + inside + self.weights["span.length.weight"][(last - first).clamp(0, 15)]).relu()

    def pairs(self, word: Tensor, entity: Tensor, start: Tensor, stop: Tensor) -> Tensor:
        head, head_factor = self.linear("pair.head", entity)[:, :, None].chunk(2, -1)
        tail, tail_factor = self.linear("pair.tail", entity)[:, None].chunk(2, -1)
        first, last = stop[:, :, None].minimum(stop[:, None]) + 1, start[:, :, None].maximum(start[:, None]) - 1
        between = max_pool(self.linear("pair.between", word).relu(), first, last)
        distance = self.weights["pair.distance.weight"][(start[:, None] - start[:, :, None]).clamp(-16, 16) + 16]
        pair = torch.cat([(head + tail + between + distance).relu(), head_factor * tail_factor], -1)
        return self.linear("pair.classify", pair)

    def __call__(self, batch: Batch) -> Tensor:
        """The confidences of each text's likeliest relations."""
        states = self.encoder(batch["ids"], batch["mask"]).last_hidden_state
        word = torch.cat([pick(states, batch["piece"]), self.weights["shape.weight"][batch["shape"]]], -1)
        span = self.spans(word, batch["first"], batch["last"])
        is_entity = (1 - self.linear("span.classify", span).softmax(-1)[..., 0]) * batch["is_span"]
        certainty, chosen = is_entity.topk(batch["is_slot"].shape[1])
        start, stop = pick(batch["first"], chosen), pick(batch["last"], chosen)
        entity = torch.cat([pick(word, start), pick(word, stop), pick(span, chosen)], -1)
        certainty = certainty * batch["is_slot"]
        confidence = (
            self.pairs(word, entity, start, stop).sigmoid() * certainty[:, :, None, None] * certainty[:, None, :, None]
        )
        return confidence.flatten(1).topk(3 * chosen.shape[1]).values


def run_peer(folder: Path, texts: list[str]) -> tuple[float, list[float]]:
    """Sentences a second, and the highest confidence of each."""
    state = json.loads((folder / "task.json").read_text())
    tokenizer = transformers.AutoTokenizer.from_pretrained(state["encoding"]["name"])
    model, examples = (
        Joint(folder, state["encoding"]["name"]),
        [example_of(t, tokenizer, state["widest"]) for t in texts],
    )
    speeds = []
    for size in BATCH_SIZES:
        groups = [examples[at : at + size] for at in range(0, len(examples), size)]
        batches = [{k: pad_sequence([one[k] for one in group], batch_first=True) for k in group[0]} for group in groups]
        with torch.inference_mode():
            model(batches[0])
            start = time.perf_counter()
            best = torch.cat([model(batch)[:, 0] for batch in batches])
        speeds.append(len(texts) / (time.perf_counter() - start))
    return max(speeds), best.tolist()


def run_moonfuse(folder: Path, texts: list[str]) -> tuple[float, float, list[float]]:
    """Sentences a second, peak MB, and the highest score of each, which is 0 if it has no relation."""
    with tempfile.TemporaryDirectory() as work:
        Path(work, "texts").mkdir()
        for number, text in enumerate(texts):
            Path(work, "texts", f"{number:07}.txt").write_text(text)
        start = time.perf_counter()
        command = ["time", "-f", "%M", "-o", f"{work}/peak", MOONFUSE, "predict", str(folder), f"{work}/texts"]
        printed = subprocess.check_output(command, text=True)
        seconds, peak = time.perf_counter() - start, int(Path(work, "peak").read_text()) / 1024
    best = [max((one["score"] for one in json.loads(line)["relations"]), default=0) for line in printed.splitlines()]
    return len(texts) / seconds, peak, best


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("sentences", type=Path)
    parser.add_argument("--documents", type=int, default=10000)
    args = parser.parse_args()
    unpin_openblas()
    sentences = [" ".join(one["tokens"]) for one in json.loads(args.sentences.read_text())]
    texts = list(itertools.islice(itertools.cycle(sentences), args.documents))
    run_moonfuse(args.model, texts[:1])  # fills the compile cache
    _, early_peak, ours = run_moonfuse(args.model, texts[:PEER_SENTENCES])
    speed, peak, _ = run_moonfuse(args.model, texts)
    peer_speed, theirs = run_peer(args.model, texts[:PEER_SENTENCES])
    agree = [abs(a - b) < 1e-3 for a, b in zip(ours, theirs, strict=True) if a]
    print(
        f"Moonfuse: {speed:.0f} sentences a second; {early_peak:.0f} MB for {len(ours)} documents, {peak:.0f} for all"
    )
    print(f"PyTorch: {peer_speed:.0f} sentences a second; the ratio is {speed / peer_speed:.2f}")
    print(f"the best relation has the same score in {sum(agree)} of {len(agree)} documents")
    if sum(agree) < 0.9 * len(agree):  # Only Moonfuse splits a text into sentences, and drops spans that clash.
        sys.exit("the two models differ")


if __name__ == "__main__":
    main()
