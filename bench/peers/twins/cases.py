"""The zoo's races. This imports no framework, since bench/run reads it and its children inherit its peak memory."""

from typing import NamedTuple


class Case(NamedTuple):
    graph: str  # in bench/zoo
    flags: str = ""  # for moonfuse
    peers: tuple[str, ...] = ("eager", "compile")
    tolerance: float = 2e-4


ALL_PEERS = ("eager", "compile", "jax")
SMALL_BERT = (
    "-D vocab=5000 -D hidden=384 -D heads=6 -D inner=1536 -D layers=4 -D hidden_dropout=0 -D attention_dropout=0"
)
CASES = {
    "gpt": Case("gpt", peers=ALL_PEERS),
    "llama": Case("llama"),
    "lora": Case("lora", f"--freeze bert.* {SMALL_BERT}", peers=("eager",)),
    "causal": Case("long_attention", "-D kind=causal"),
    "window": Case("long_attention", "-D kind=window"),
    "resnet": Case("resnet", "-D blocks=3", tolerance=2e-2),  # A ReLU whose input is nearly 0 may flip.
    "mobile": Case("mobile"),
    "moe": Case("moe", "-D form=gather", peers=("eager",)),
    "gcn": Case("gnn", peers=ALL_PEERS),
    "gat": Case("gnn", "-D kind=gat"),
    "biaffine": Case("biaffine"),
    "lstm": Case("lstm_lm", peers=("eager",)),  # torch.compile would unroll the loop over time.
    "penalty": Case("penalty", peers=("eager", "jax")),
}
