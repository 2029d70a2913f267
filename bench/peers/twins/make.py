"""The PyTorch twin of each of the cases."""

from collections.abc import Callable

import torch

from twins.attention import GPT, Llama, LongAttention, LoRA
from twins.convolutions import Mobile, ResNet
from twins.dense import Biaffine, Penalty, WideLSTM
from twins.parts import Twin
from twins.sparse import GAT, GCN, MixtureOfExperts

TWINS: dict[str, Callable[[], Twin]] = {
    "gpt": GPT,
    "llama": Llama,
    "lora": LoRA,
    "causal": LongAttention,
    "window": lambda: LongAttention(window=128),
    "resnet": ResNet,
    "mobile": Mobile,
    "moe": MixtureOfExperts,
    "gcn": GCN,
    "gat": GAT,
    "biaffine": Biaffine,
    "lstm": WideLSTM,
    "penalty": Penalty,
}


def make_twin(name: str) -> Twin:
    """With the same weights and batch in every process."""
    torch.manual_seed(0)
    return TWINS[name]()
