"""Sizes, parameter shapes and batches of the seven models.

`make(name, scale, seed)` gives one workload. "full" has the published sizes and lengths that
follow the real corpus; "small" has odd sizes and rows of length one, to exercise vector tails.
"""

from collections.abc import Iterator, Mapping, Sequence
from statistics import NormalDist
from typing import Any

import numpy as np

from kinds import Array, Arrays, Shapes, Sizes, Workload

Example = dict[str, Any]  # arrays and numbers

# name: (full, small). Each key but "batch" is also a -D option of the graph.
SIZES = {
    "acnn": {
        "batch": (32, 5), "vocab": (20000, 41), "word": (50, 7), "position": (25, 3),
        "filters": (500, 37), "relations": (19, 6),
    },
    "context_aware": {
        "batch": (8, 3), "vocab": (50000, 41), "word": (100, 9), "feature": (20, 3),
        "hidden": (128, 19), "relations": (97, 7),
    },
    "pcnn_att": {
        "batch": (160, 5), "vocab": (50000, 41), "word": (50, 7), "position": (5, 2),
        "filters": (230, 21), "relations": (53, 6),
    },
    "dec": {"batch": (256, 11), "width": (690, 23), "relations": (53, 9), "clusters": (46, 5)},
    "dualcor": {
        "batch": (4, 3), "vocab": (21128, 61), "hidden": (768, 36), "layers": (12, 2),
        "heads": (12, 3), "inner": (3072, 70), "types": (39, 4), "prefix": (207, 10),
    },
    "atlop": {
        "batch": (4, 3), "vocab": (30522, 61), "hidden": (384, 36), "layers": (6, 2), "heads": (12, 3),
        "inner": (1536, 70), "width": (384, 15), "block": (32, 5), "relations": (97, 7),
    },
    "gp_gnn": {
        "batch": (50, 4), "vocab": (50000, 41), "word": (50, 7), "hidden": (256, 11),
        "marker": (3, 4), "node": (16, 6), "layers": (3, 2), "relations": (353, 7),
    },
}  # fmt: skip
FROZEN = {"context_aware": {"word.weight"}, "gp_gnn": {"word.weight"}, "dec": {"relation.weight"}}
OPTIMIZER = {"pcnn_att": "sgd", "dec": "momentum", "dualcor": "adamw"}  # Adam otherwise.

# For each padded input, the count that bounds each of its axes after the first. None marks a width.
RAGGED: dict[str, Mapping[str, Sequence[str | None]]] = {
    "acnn": dict.fromkeys(["words", "head_dist", "tail_dist"], ["length"]),
    "context_aware": dict.fromkeys(["words", "coref", "ner"], ["length"])
    | dict.fromkeys(["head", "tail", "dist", "labels"], ["pairs"])
    | {"pool": ["entities", "length"]},
    "pcnn_att": dict.fromkeys(["words", "head_dist", "tail_dist", "piece"], ["length"]),
    "dec": {},
    "dualcor": {"ids": ["length"], "segment": ["length"], "labels": [None, "text_length"]},
    "atlop": dict.fromkeys(["head", "tail"], ["pairs"])
    | dict.fromkeys(["mention_at", "mention_entity"], ["mentions"])
    | dict.fromkeys(["fact_pair", "fact_relation"], ["facts"])
    | {"ids": ["length"]},
    "gp_gnn": dict.fromkeys(["head", "tail", "label"], ["pairs"])
    | {"words": ["length"], "spans": ["entities", "length"]},
}


def dense(name: str, rows: int, columns: int) -> Shapes:
    return {f"{name}.weight": (rows, columns), f"{name}.bias": (rows,)}


def rnn(inputs: int, hidden: int) -> Shapes:
    parts = {"weight_ih": (inputs,), "weight_hh": (hidden,), "bias_ih": (), "bias_hh": ()}
    return {f"rnn.{k}_l0{way}": (4 * hidden, *rest) for k, rest in parts.items() for way in ("", "_reverse")}


def bert_shapes(s: Sizes) -> Shapes:
    h = s["hidden"]
    tables = {"word": s["vocab"], "position": 512, "token_type": 2}
    out: Shapes = {f"bert.embeddings.{k}_embeddings.weight": (rows, h) for k, rows in tables.items()}
    norms = ["bert.embeddings"]
    for n in range(s["layers"]):
        at = f"bert.encoder.layer.{n}"
        for part in ("self.query", "self.key", "self.value", "output.dense"):
            out |= dense(f"{at}.attention.{part}", h, h)
        out |= dense(f"{at}.intermediate.dense", s["inner"], h) | dense(f"{at}.output.dense", h, s["inner"])
        norms += [f"{at}.attention.output", f"{at}.output"]
    return out | {f"{at}.LayerNorm.{k}": (h,) for at in norms for k in ("weight", "bias")}


def shapes(name: str, s: Sizes) -> Shapes:
    if name == "dec":
        return dense("relation", s["relations"], s["width"]) | {"centres": (s["clusters"], s["relations"])}
    if name == "dualcor":
        out = bert_shapes(s)
        for grid in ("cause", "effect"):
            for part in ("token", "type", "gain", "shift"):
                out |= dense(f"{grid}.{part}", s["hidden"], s["hidden"])
            out |= dense(f"{grid}.classify", 12, s["hidden"])
        return out
    if name == "atlop":
        out = bert_shapes(s) | dense("classify", s["relations"], s["width"] * s["block"])
        for side in ("head", "tail"):
            out |= dense(f"{side}.entity", s["width"], s["hidden"])
            out[f"{side}.context.weight"] = (s["width"], s["hidden"])
        return out
    out, classes = {"word.weight": (s["vocab"], s["word"])}, s["relations"]
    if name in ("acnn", "pcnn_att"):
        f = s["filters"]
        out |= {"conv.weight": (f, s["word"] + 2 * s["position"], 3), "conv.bias": (f,)}
        if name == "acnn":
            return out | {"position.weight": (123, s["position"]), "U": (f, classes), "relation": (classes, f)}
        out |= {f"{k}_position.weight": (256, s["position"]) for k in ("head", "tail")}
        return out | dense("classify", classes, 3 * f) | {"diagonal": (3 * f,)}
    h = s["hidden"]
    if name == "context_aware":
        f = s["feature"]
        out |= {"coref.weight": (512, f), "ner.weight": (7, f), "dist.weight": (20, f)}
        out |= {"h0": (2, h), "c0": (2, h), "dot_scale": (h,)}
        out |= {"bilinear.weight": (h, h + f, h + f), "bilinear.bias": (h,)}
        return out | rnn(s["word"] + 2 * f, h) | dense("project", h, 2 * h) | dense("classify", classes, 2 * h)
    out |= {"marker.weight": (3, s["marker"])} | rnn(s["word"] + s["marker"], h)
    for n in range(s["layers"]):
        out |= dense(f"edge.{n}", s["node"] ** 2, 2 * h)
    return out | dense("mix", h, s["layers"] * s["node"]) | dense("classify", classes, h)


def initial(rng: np.random.Generator, key: str, shape: tuple[int, ...]) -> Array:
    if key.endswith(("LayerNorm.weight", "gain.bias", "diagonal")):
        return rng.normal(1, 0.1, shape)
    if key.startswith("edge."):  # Larger matrices make the node states, and the loss, explode.
        return rng.normal(0, 0.1 if len(shape) == 1 else 0.5 * shape[1] ** -0.5, shape)
    table = len(shape) == 1 or key.endswith("embeddings.weight") or key.split(".")[0] in ("word", "marker", "centres")
    return rng.normal(0, 0.3 if table else np.prod(shape[1:]) ** -0.5, shape)


def pad(rows: list[Any]) -> Array:
    """Stacks arrays of unequal shape, filling with zeros."""
    rows = [np.asarray(row) for row in rows]
    out = np.zeros((len(rows), *np.max([row.shape for row in rows], 0).astype(int)), rows[0].dtype)
    for n, row in enumerate(rows):
        corner: tuple[Any, ...] = (n, *map(slice, row.shape))
        out[corner] = row
    return out


def below(counts: Array) -> Array:
    return np.arange(counts.max()) < counts[:, None]


def atlop_helpers(b: Arrays, relations: int) -> Arrays:
    """Each entity's mentions, as shares of a mean and as a padded list; and each real pair's true relations."""
    is_own = b["mention_entity"][:, None] == np.arange(b["entities"].max())[:, None]
    is_own &= below(b["mentions"])[:, None]
    own_first = np.argsort(~is_own, -1, stable=True)[..., : is_own.sum(-1).max()]
    doc, fact = below(b["facts"]).nonzero()
    true = np.zeros((b["pairs"].sum(), relations), bool)
    true[b["_pair_row"][doc, b["fact_pair"][doc, fact]], b["fact_relation"][doc, fact]] = True
    return {
        "_documents": np.arange(len(is_own)),
        "_mention_shares": is_own / np.maximum(is_own.sum(-1, keepdims=True), 1),
        "_entity_marks": np.take_along_axis(b["mention_at"][:, None], own_first, -1),
        "_entity_mentions": np.take_along_axis(is_own, own_first, -1),
        "_true": true,
        "_threshold": np.arange(relations) == 0,
    }


def collate(name: str, rows: list[Example], s: Sizes) -> Arrays:
    """One padded batch from per-example arrays, with the "_" helpers that models.py reads."""
    b = {key: pad([row[key] for row in rows]) for key in rows[0]}
    if "length" in b:
        b["_tokens"] = below(b["length"])
        b["_reverse"] = np.maximum(b["length"][:, None] - 1 - np.arange(b["length"].max()), 0)
    if name == "acnn":
        b["_gold"] = b["label"][:, None] == np.arange(s["relations"])
    if "pairs" in b:
        b["_pairs"] = below(b["pairs"])
        b["_pair_doc"], b["_pair_slot"] = b["_pairs"].nonzero()
        b["_pair_row"] = np.maximum(b["_pairs"].cumsum().reshape(b["_pairs"].shape) - 1, 0)
    if name == "pcnn_att":
        bags, first = np.unique(b["bag"], return_index=True)
        b["label"], b["_in_bag"] = b["label"][first], b["bag"] == bags[:, None]
        b["_gold"] = b["label"][:, None] == np.arange(s["relations"])
    if name == "dualcor":
        b["_text"] = below(b["text_length"])
        b["type_at"] = np.linspace(2, s["prefix"] - 2, s["types"]).astype(int)
    if name == "atlop":
        b |= atlop_helpers(b, s["relations"])
    if name == "gp_gnn":
        row, slot = b["_pair_doc"], b["_pair_slot"]
        head, tail, entities = b["head"][row, slot], b["tail"][row, slot], b["entities"][row]
        first = entities.cumsum() - entities  # Where each target's copy of the nodes starts.
        target, b["_via"] = (row[:, None] == row).nonzero()
        b["_from"], b["_to"] = first[target] + tail[b["_via"]], first[target] + head[b["_via"]]
        b["_head_node"], b["_tail_node"] = first + head, first + tail
        b["_start"] = np.zeros((entities.sum(), s["node"]))
        b["_start"][first + head, : s["node"] // 2] = b["_start"][first + tail, s["node"] // 2 :] = 1
        b["_gold"] = b["label"][row, slot][:, None] == np.arange(s["relations"])
    return b


def counts(rng: np.random.Generator, n: int, scale: str, median: float, sigma: float, low: int, high: int) -> Array:
    """Evenly spaced quantiles of a log-normal fitted to the corpus, shuffled."""
    if scale == "small":
        return rng.permutation([low, *rng.integers(low, low + min(high - low, 18) // low, n - 1)])
    z = np.array([NormalDist().inv_cdf((k + 0.5) / n) for k in range(n)])
    return rng.permutation(np.clip(np.round(median * np.exp(sigma * z)), low, high).astype(int))


def examples(name: str, s: Sizes, scale: str, rng: np.random.Generator) -> Iterator[Example]:
    def lengths(median: float, sigma: float, low: int, high: int, n: int = s["batch"]) -> Array:
        return counts(rng, n, scale, median, sigma, low, high)

    def sentence(n: int) -> Example:
        return {"length": n, "words": (s["vocab"] ** rng.random(n)).astype(int)}  # Zipf-like.

    if name == "acnn":
        for n in lengths(17.5, 0.40, 1, 97):
            row, (h, t) = sentence(n), rng.integers(n, size=2)
            dist = np.clip(np.array([[h], [t]]) - np.arange(n), -61, 61) + 61
            yield row | {"head": row["words"][h], "tail": row["words"][t], "head_dist": dist[0],
                         "tail_dist": dist[1], "label": rng.integers(s["relations"])}  # fmt: skip
    if name == "context_aware":
        for n, e in zip(lengths(186, 0.33, 1, 511), lengths(18.8, 0.27, 2, 42), strict=True):
            head, tail = (~np.eye(e, dtype=bool)).nonzero()
            pool = (rng.random((e, n)) < 2 / n) | (np.arange(n) == rng.integers(n, size=(e, 1)))
            yield sentence(n) | {
                "coref": rng.integers(e + 1, size=n), "ner": rng.integers(7, size=n), "entities": e,
                "pool": pool / pool.sum(1, keepdims=True), "pairs": len(head), "head": head, "tail": tail,
                "dist": rng.integers(1, 20, len(head)),
                "labels": (rng.random((len(head), s["relations"])) < 0.03) * 1.0,
            }  # fmt: skip
    if name == "pcnn_att":
        sizes = lengths(1.2, 0.9, 1, 16)
        labels = rng.integers(s["relations"], size=len(sizes))
        bags = np.repeat(np.arange(len(sizes)), sizes)
        for bag, n in zip(bags, lengths(37, 0.36, 1, 128, n=len(bags)), strict=True):
            at, (h, t) = np.arange(n), rng.integers(n, size=2)
            yield sentence(n) | {"head_dist": at - h + 128, "tail_dist": at - t + 128, "bag": bag,
                                 "piece": (at > h) * 1 + (at > t), "label": labels[bag]}  # fmt: skip
    if name == "dec":
        yield from ({"sentences": rng.random(s["width"])} for _ in range(s["batch"]))
    if name == "dualcor":
        for n in lengths(80, 0.70, 1, 151):
            at = np.arange(s["prefix"] + n)
            yield {"ids": rng.integers(s["vocab"], size=len(at)), "segment": (at >= s["prefix"]) * 1,
                   "length": len(at), "text_length": n,
                   "labels": (rng.random((s["types"], n, 24)) < 0.01) * 1.0}  # fmt: skip
    if name == "atlop":
        for n, e in zip(lengths(265, 0.30, 2, 512), lengths(18.8, 0.27, 2, 42), strict=True):
            head, tail = (~np.eye(e, dtype=bool)).nonzero()
            owners = rng.permutation([*range(e), *rng.integers(e, size=1 + e // 3)])
            facts = rng.integers(e + 1)
            yield {
                "ids": rng.integers(s["vocab"], size=n), "length": n, "entities": e, "mentions": len(owners),
                "mention_at": rng.integers(n, size=len(owners)), "mention_entity": owners,
                "pairs": len(head), "head": head, "tail": tail, "facts": facts,
                "fact_pair": rng.integers(len(head), size=facts),
                "fact_relation": rng.integers(1, s["relations"], facts),
            }  # fmt: skip
    if name == "gp_gnn":
        for n, e in zip(lengths(23, 0.30, 1, 36), lengths(2.8, 0.42, 2, 9), strict=True):
            head, tail = (~np.eye(e, dtype=bool)).nonzero()
            yield sentence(n) | {
                "entities": e, "spans": (np.arange(n) == rng.integers(n, size=(e, 1))) * 1, "pairs": len(head),
                "head": head, "tail": tail, "label": rng.integers(s["relations"], size=len(head)),
            }  # fmt: skip


def typed(arrays: Arrays) -> Arrays:
    """Floats as float32 and integers as int64, the types that PyTorch users save."""
    kinds = {"f": np.float32, "i": np.int64, "b": np.bool_}
    return {k: np.ascontiguousarray(v, kinds[v.dtype.kind]) for k, v in arrays.items()}


def make(name: str, scale: str = "full", seed: int = 0, **overrides: int) -> Workload:
    """Returns (sizes, parameters, batch)."""
    rng = np.random.default_rng(seed)
    s = {key: pair[scale == "small"] for key, pair in SIZES[name].items()} | overrides
    params = {key: initial(rng, key, shape) for key, shape in shapes(name, s).items()}
    return s, typed(params), typed(collate(name, list(examples(name, s, scale, rng)), s))
