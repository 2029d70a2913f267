"""The equations of seven models, written once for PyTorch and JAX.

A model maps (operations, parameters, batch, sizes) to its outputs. Batch keys that start with
"_" are masks and index lists that let the frameworks skip padding; Moonfuse gets only lengths.
"""

from kinds import Operations, Sizes, Tensor, Tensors

NEVER = -1e9


def linear(p: Tensors, name: str, x: Tensor) -> Tensor:
    return x @ p[f"{name}.weight"].T + p[f"{name}.bias"]


def masked_softmax(op: Operations, x: Tensor, mask: Tensor, axis: int) -> Tensor:
    return op.softmax(op.where(mask, x, NEVER), axis)


def bilstm(op: Operations, p: Tensors, x: Tensor, reverse: Tensor, h0: Tensor, c0: Tensor) -> tuple[Tensor, Tensor]:
    """Both directions over each row's real length; `reverse` lists a row's positions backwards."""
    forward = op.lstm(x, p, "rnn.{}_l0", h0[0], c0[0])
    backward = op.lstm(op.take_rows(x, reverse), p, "rnn.{}_l0_reverse", h0[1], c0[1])
    return forward, op.take_rows(backward, reverse)


def acnn(op: Operations, p: Tensors, b: Tensors, size: Sizes) -> Tensors:
    mask = b["_tokens"][..., None]
    word = op.embed(p["word.weight"], b["words"])
    positions = [op.embed(p["position.weight"], b[k]) for k in ("head_dist", "tail_dist")]
    to_head, to_tail = (
        masked_softmax(op, word @ op.embed(p["word.weight"], b[k])[..., None], mask, 1) for k in ("head", "tail")
    )
    weighted = op.concat([word, *positions], -1) * (to_head + to_tail) / 2
    features = op.tanh(op.conv1d(weighted, p["conv.weight"], p["conv.bias"]))
    attention = masked_softmax(op, features @ p["U"] @ p["relation"], mask, 1)
    pooled = op.amax(op.where(mask, features * attention, NEVER), 1)
    unit = pooled / op.sqrt((pooled * pooled).sum(-1))[:, None]
    distance = op.sqrt(((unit[:, None] - p["relation"]) ** 2).sum(-1))
    gold = op.where(b["_gold"], distance, 0.0).sum(-1)
    rival = op.amin(op.where(b["_gold"], -NEVER, distance), -1)
    return {"loss": (1 + gold - rival).mean(), "distance": distance}


def context_aware(op: Operations, p: Tensors, b: Tensors, size: Sizes) -> Tensors:
    tables = (("word", "words"), ("coref", "coref"), ("ner", "ner"))
    x = op.concat([op.embed(p[f"{table}.weight"], b[ids]) for table, ids in tables], -1)
    states = op.concat(bilstm(op, p, x, b["_reverse"], p["h0"], p["c0"]), -1)
    entities = b["pool"] @ op.relu(linear(p, "project", states))

    doc, slot = b["_pair_doc"], b["_pair_slot"]
    dist = b["dist"][doc, slot]
    head = op.concat([entities[doc, b["head"][doc, slot]], op.embed(p["dist.weight"], dist)], -1)
    tail = op.concat([entities[doc, b["tail"][doc, slot]], op.embed(p["dist.weight"], 20 - dist)], -1)
    mixed = op.einsum("pi,oij->poj", head, p["bilinear.weight"])
    pairs = (op.einsum("poj,pj->po", mixed, tail) + p["bilinear.bias"])[b["_pair_row"]]

    query, keys = (pairs * p["dot_scale"])[:, None], pairs[:, None]
    context = op.attention(query, keys, keys, b["_pairs"], 1.0)[:, 0]
    logits = linear(p, "classify", op.concat([pairs, context], -1))
    real = b["_pairs"][..., None]
    loss = op.where(real, op.softplus(logits) - logits * b["labels"], 0.0)
    return {"loss": loss.sum() / (real.sum() * size["relations"]), "logits": op.where(real, logits, 0.0)}


def pcnn_att(op: Operations, p: Tensors, b: Tensors, size: Sizes) -> Tensors:
    tables = (("word", "words"), ("head_position", "head_dist"), ("tail_position", "tail_dist"))
    x = op.concat([op.embed(p[f"{table}.weight"], b[ids]) for table, ids in tables], -1)
    mask = b["_tokens"][..., None]
    features = op.conv1d(op.where(mask, x, 0.0), p["conv.weight"], p["conv.bias"])
    pieces = [op.amax(op.where(mask & (b["piece"] == k)[..., None], features, NEVER), 1) for k in range(3)]
    sentences = op.relu(op.concat(pieces, -1))
    query = op.embed(p["classify.weight"], b["label"][b["bag"]]) * p["diagonal"]
    weights = masked_softmax(op, (sentences * query).sum(-1)[None], b["_in_bag"], 1)
    logits = linear(p, "classify", weights @ sentences)
    loss = -op.where(b["_gold"], op.log_softmax(logits, -1), 0.0).sum(-1).mean()
    return {"loss": loss, "logits": logits}


def dec(op: Operations, p: Tensors, b: Tensors, size: Sizes) -> Tensors:
    projected = linear(p, "relation", b["sentences"])
    kernel = 1 / (1 + ((projected[:, None] - p["centres"]) ** 2).sum(-1))
    q = kernel / kernel.sum(-1)[:, None]
    sharp = q * q / q.sum(0)
    target = op.stop_gradient(sharp / sharp.sum(-1)[:, None])
    return {"loss": (target * op.log(target / q)).sum(-1).mean(), "q": q}


def bert(op: Operations, p: Tensors, b: Tensors, size: Sizes) -> tuple[Tensor, Tensor, Tensor]:
    """The last layer's states, queries and keys."""

    def norm(name: str, x: Tensor) -> Tensor:
        return op.layer_norm(x, p[f"{name}.LayerNorm.weight"], p[f"{name}.LayerNorm.bias"], 1e-12)

    batch, tokens = b["ids"].shape
    x = op.embed(p["bert.embeddings.word_embeddings.weight"], b["ids"])
    x = x + op.embed(p["bert.embeddings.token_type_embeddings.weight"], b["segment"])
    x = norm("bert.embeddings", x + p["bert.embeddings.position_embeddings.weight"][:tokens])
    for n in range(size["layers"]):
        at = f"bert.encoder.layer.{n}"
        q, k, v = (
            linear(p, f"{at}.attention.self.{part}", x).reshape(batch, tokens, size["heads"], -1).swapaxes(1, 2)
            for part in ("query", "key", "value")
        )
        mixed = op.attention(q, k, v, b["_tokens"], q.shape[-1] ** -0.5).swapaxes(1, 2).reshape(x.shape)
        x = norm(f"{at}.attention.output", x + linear(p, f"{at}.attention.output.dense", mixed))
        inner = op.gelu(linear(p, f"{at}.intermediate.dense", x))
        x = norm(f"{at}.output", x + linear(p, f"{at}.output.dense", inner))
    return x, q, k


def dualcor(op: Operations, p: Tensors, b: Tensors, size: Sizes) -> Tensors:
    states, _, _ = bert(op, p, b, size)
    text, types = states[:, size["prefix"] :], states[:, b["type_at"]]

    def grid(name: str) -> Tensor:
        x, condition = linear(p, f"{name}.token", text), linear(p, f"{name}.type", types)
        centred = x - x.mean(-1)[..., None]
        spread = op.sqrt((centred * centred).sum(-1) / (size["hidden"] - 1)) + 1e-6
        gain, shift = linear(p, f"{name}.gain", condition), linear(p, f"{name}.shift", condition)
        cells = gain[:, :, None] * (centred / spread[..., None])[:, None] + shift[:, :, None]
        return linear(p, f"{name}.classify", cells)

    logits = op.concat([grid("cause"), grid("effect")], -1)
    real = b["_text"][:, None, :, None]
    # Binary cross-entropy on sigmoid(logits) squared: 1 - s^2 = (1 - s)(1 + s).
    log_s = -op.softplus(-logits)
    log_rest = -op.softplus(logits) + op.log(1 + op.exp(log_s))
    loss = -(b["labels"] * 2 * log_s + (1 - b["labels"]) * log_rest)
    return {"loss": op.where(real, loss, 0.0).sum(), "logits": op.where(real, logits, 0.0)}


def atlop(op: Operations, p: Tensors, b: Tensors, size: Sizes) -> Tensors:
    """Unlike the authors' code, it has no loops, and makes only the mentions' rows of one layer's attention."""
    states, queries, keys = bert(op, p, b | {"segment": b["ids"] * 0}, size)
    documents, marks = b["_documents"][:, None], b["mention_at"]
    scores = queries.swapaxes(1, 2)[documents, marks].swapaxes(1, 2) @ keys.swapaxes(-1, -2) * keys.shape[-1] ** -0.5
    rows = masked_softmax(op, scores, b["_tokens"][:, None, None], -1)
    attention = op.einsum("bem,bhmt->beht", b["_mention_shares"], rows)
    mentions = states[documents[..., None], b["_entity_marks"]]
    entities = op.logsumexp(op.where(b["_entity_mentions"][..., None], mentions, NEVER), 2)

    doc, slot = b["_pair_doc"], b["_pair_slot"]
    shared = (attention[documents, b["head"]] * attention[documents, b["tail"]]).mean(2)
    context = (shared / shared.sum(-1)[..., None] @ states)[doc, slot]

    def side(name: str) -> Tensor:
        own = linear(p, f"{name}.entity", entities)[doc, b[name][doc, slot]]
        return op.tanh(own + context @ p[f"{name}.context.weight"].T).reshape(len(doc), -1, size["block"])

    logits = linear(p, "classify", (side("head")[..., None] * side("tail")[:, :, None]).reshape(len(doc), -1))
    true, threshold = b["_true"], b["_threshold"]
    above = op.where(true, op.log_softmax(op.where(true | threshold, logits, NEVER), -1), 0.0).sum(-1)
    below = op.log_softmax(op.where(true, NEVER, logits), -1)[:, 0]
    margins = (logits - logits[:, :1])[b["_pair_row"]]
    return {"loss": -(above + below).mean(), "logits": op.where(b["_pairs"][..., None], margins, 0.0)}


def gp_gnn(op: Operations, p: Tensors, b: Tensors, size: Sizes) -> Tensors:
    row, slot = b["_pair_doc"], b["_pair_slot"]
    head, tail = (b["spans"][row, b[end][row, slot]] for end in ("head", "tail"))
    marker = op.where(head == 1, 1, 2 * tail)
    x = op.concat([op.embed(p["word.weight"], b["words"][row]), op.embed(p["marker.weight"], marker)], -1)
    zeros = op.stop_gradient(p["rnn.weight_hh_l0"][:2] * 0)
    forward, backward = bilstm(op, p, x, b["_reverse"][row], zeros, zeros)
    last = op.take_rows(forward, b["length"][row][:, None] - 1)[:, 0]
    edges = op.concat([last, backward[:, 0]], -1)

    # Every pair is the target of its own copy of the sentence's nodes. In each copy, every pair
    # (head, tail) sends a message from its tail to its head.
    nodes, width, features = b["_start"], size["node"], []
    for layer in range(size["layers"]):
        matrices = op.tanh(linear(p, f"edge.{layer}", edges)).reshape(-1, width, width)
        messages = op.relu((op.embed(matrices.reshape(len(edges), -1), b["_via"]).reshape(-1, width, width)
                            * op.embed(nodes, b["_from"])[:, None]).sum(-1))  # fmt: skip
        nodes = op.scatter_add(messages, b["_to"], len(nodes))
        features.append(nodes[b["_head_node"]] * nodes[b["_tail_node"]])
    logits = linear(p, "classify", op.relu(linear(p, "mix", op.concat(features, -1))))
    loss = -op.where(b["_gold"], op.log_softmax(logits, -1), 0.0).sum(-1).mean()
    return {"loss": loss, "logits": op.where(b["_pairs"][..., None], logits[b["_pair_row"]], 0.0)}


MODELS = {f.__name__: f for f in (acnn, context_aware, pcnn_att, dec, dualcor, atlop, gp_gnn)}
