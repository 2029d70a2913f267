"""Models that gather and scatter: a mixture of experts, and networks on graphs."""

import torch
import torch.nn.functional as F
from torch import nn

from kinds import Tensor, Tensors
from twins.parts import Results, Twin, random_weight

NODES, EDGES, FEATURES, HIDDEN, CLASSES = 10000, 100000, 128, 64, 40


class MixtureOfExperts(Twin):
    """As in Mixtral, rows are sorted by their experts, and none is dropped."""

    TOP = 2

    def __init__(self, rows: int = 1024, width: int = 128, inner: int = 256, experts: int = 16) -> None:
        super().__init__()
        self.embed, self.router = nn.Linear(width, width), nn.Linear(width, experts)
        self.up, self.down = random_weight(experts, width, inner), random_weight(experts, inner, width)
        self.batch = {"x": torch.randn(rows, width), "target": torch.randn(rows, width)}

    def forward(self, batch: Tensors) -> Results:
        x = self.embed(batch["x"])
        score, expert = self.router(x).topk(self.TOP)
        order = expert.flatten().argsort()
        rows, counts = order // self.TOP, expert.flatten().bincount(minlength=len(self.up)).tolist()
        shares = zip(x.index_select(0, rows).split(counts), self.up.unbind(), self.down.unbind(), strict=True)
        answers = torch.cat([F.gelu(share @ up) @ down for share, up, down in shares])
        out = torch.zeros_like(x).index_add_(0, rows, answers * score.softmax(1).flatten()[order, None])
        return F.mse_loss(out, batch["target"]), {"out": out}


def random_graph() -> Tensors:
    """Every node also has an edge to itself."""
    features = torch.randn(NODES, FEATURES)
    source, target = (torch.cat([torch.randint(NODES, (EDGES,)), torch.arange(NODES)]) for _ in range(2))
    return {"x": features, "from": source, "to": target, "label": torch.randint(CLASSES, (NODES,))}


def sum_into(target: Tensor, messages: Tensor) -> Tensor:
    return messages.new_zeros(NODES, *messages.shape[1:]).index_add_(0, target, messages)


def convolve(x: Tensor, source: Tensor, target: Tensor) -> Tensor:
    scale = sum_into(target, x.new_ones(len(target))).rsqrt()
    return sum_into(target, x.index_select(0, source) * (scale[source] * scale[target])[:, None])


def softmax_within(target: Tensor, score: Tensor) -> Tensor:
    """Over each node's incoming edges."""
    at, zeros = target[:, None].expand_as(score), score.new_zeros(NODES, score.shape[1])
    peak = zeros.scatter_reduce(0, at, score.detach(), "amax", include_self=False)
    weight = (score - peak.index_select(0, target)).exp()
    return weight / sum_into(target, weight).index_select(0, target)


def attend(x: Tensor, source: Tensor, target: Tensor, source_weight: Tensor, target_weight: Tensor) -> Tensor:
    x = x.unflatten(1, source_weight.shape)  # [nodes, heads, width]
    score = (x * source_weight).sum(-1).index_select(0, source) + (x * target_weight).sum(-1).index_select(0, target)
    weight = softmax_within(target, F.leaky_relu(score, 0.2))
    return sum_into(target, (x.index_select(0, source) * weight[..., None]).flatten(1))


class GCN(Twin):
    def __init__(self) -> None:
        super().__init__()
        self.one, self.two = nn.Linear(FEATURES, HIDDEN), nn.Linear(HIDDEN, CLASSES)
        self.batch = random_graph()

    def forward(self, batch: Tensors) -> Results:
        edges = batch["from"], batch["to"]
        logits = convolve(self.two(convolve(self.one(batch["x"]), *edges).relu()), *edges)
        return F.cross_entropy(logits, batch["label"]), {"logits": logits}


class GAT(Twin):
    def __init__(self, heads: int = 8) -> None:
        super().__init__()
        self.one, self.two = nn.Linear(FEATURES, HIDDEN), nn.Linear(HIDDEN, CLASSES)
        self.one_from, self.one_to = (random_weight(heads, HIDDEN // heads) for _ in range(2))
        self.two_from, self.two_to = (random_weight(1, CLASSES) for _ in range(2))
        self.batch = random_graph()

    def forward(self, batch: Tensors) -> Results:
        edges = batch["from"], batch["to"]
        hidden = attend(self.one(batch["x"]), *edges, self.one_from, self.one_to).relu()
        logits = attend(self.two(hidden), *edges, self.two_from, self.two_to)
        return F.cross_entropy(logits, batch["label"]), {"logits": logits}
