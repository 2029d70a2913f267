"""The operations that models.py uses, each mapped to the framework's fastest built-in."""

from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

from kinds import Operations, Tensor, Tensors

COMMON = ("where", "tanh", "exp", "log", "sqrt", "amax", "amin", "einsum")
LSTM_PARTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


def torch_ops() -> Operations:
    import torch
    import torch.nn.functional as F

    @torch.compiler.disable  # Tracing would unroll the time steps and lose the oneDNN or cuDNN kernel.
    def lstm(x: Tensor, p: Tensors, name: str, h0: Tensor, c0: Tensor) -> Tensor:
        state = [s.expand(1, len(x), -1).contiguous() for s in (h0, c0)]
        weights = [p[name.format(part)] for part in LSTM_PARTS]
        return torch.lstm(x, state, weights, True, 1, 0.0, True, False, True)[0]

    return SimpleNamespace(
        **{name: getattr(torch, name) for name in COMMON},
        concat=torch.cat, relu=F.relu, gelu=F.gelu, softplus=F.softplus, softmax=F.softmax,
        log_softmax=F.log_softmax, logsumexp=torch.logsumexp, stop_gradient=torch.detach, lstm=lstm,
        embed=lambda table, ids: F.embedding(ids, table),
        scatter_add=lambda x, at, rows: x.new_zeros(rows, x.shape[1]).index_add(0, at, x),
        take_rows=lambda x, at: x.gather(1, at[..., None].expand(-1, -1, x.shape[-1])),
        layer_norm=lambda x, w, b, eps: F.layer_norm(x, w.shape, w, b, eps),
        conv1d=lambda x, w, b: F.conv1d(x.mT, w, b, padding=w.shape[-1] // 2).mT,
        attention=lambda q, k, v, keys, scale: F.scaled_dot_product_attention(
            q, k, v, keys[:, None, None], scale=scale
        ),
    )  # fmt: skip


def torch_optimizer(kind: str, trained: Iterable[Tensor], rate: float) -> Any:
    import torch

    return {
        "adam": lambda: torch.optim.Adam(trained, rate, fused=True),
        "adamw": lambda: torch.optim.AdamW(trained, rate, fused=True),
        "sgd": lambda: torch.optim.SGD(trained, rate, fused=True),
        "momentum": lambda: torch.optim.SGD(trained, rate, momentum=0.9, fused=True),
    }[kind]()


def jax_ops() -> Operations:
    import jax
    import jax.numpy as jnp

    def lstm(x: Tensor, p: Tensors, name: str, h0: Tensor, c0: Tensor) -> Tensor:
        w_ih, w_hh, b_ih, b_hh = (p[name.format(part)] for part in LSTM_PARTS)

        def step(state: tuple[Tensor, Tensor], from_input: Tensor) -> tuple[tuple[Tensor, Tensor], Tensor]:
            i, f, g, o = jnp.split(from_input + state[0] @ w_hh.T, 4, -1)
            c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
            h = jax.nn.sigmoid(o) * jnp.tanh(c)
            return (h, c), h

        start = tuple(jnp.tile(s, (len(x), 1)) for s in (h0, c0))
        return jax.lax.scan(step, start, x.swapaxes(0, 1) @ w_ih.T + b_ih + b_hh)[1].swapaxes(0, 1)

    def conv1d(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
        # XLA's CPU convolution is slower than a product over stacked windows.
        window, tokens = w.shape[-1], x.shape[1]
        padded = jnp.pad(x, ((0, 0), (window // 2, window // 2), (0, 0)))
        stacked = jnp.concatenate([padded[:, k : k + tokens] for k in range(window)], -1)
        return stacked @ w.swapaxes(1, 2).reshape(len(w), -1).T + b

    def attention(q: Tensor, k: Tensor, v: Tensor, keys: Tensor, scale: float) -> Tensor:
        scores = jnp.where(keys[:, None, None], q @ k.swapaxes(-1, -2) * scale, -1e9)
        return jax.nn.softmax(scores, -1) @ v

    return SimpleNamespace(
        **{name: getattr(jnp, name) for name in COMMON},
        concat=jnp.concatenate, relu=jax.nn.relu, softplus=jax.nn.softplus, softmax=jax.nn.softmax,
        log_softmax=jax.nn.log_softmax, stop_gradient=jax.lax.stop_gradient, lstm=lstm,
        logsumexp=jax.nn.logsumexp, conv1d=conv1d, attention=attention,
        gelu=lambda x: jax.nn.gelu(x, approximate=False),
        embed=lambda table, ids: table[ids],
        scatter_add=jax.ops.segment_sum,
        take_rows=lambda x, at: x[jnp.arange(len(x))[:, None], at],
        layer_norm=lambda x, w, b, eps: jax.nn.standardize(x, -1, epsilon=eps) * w + b,
    )  # fmt: skip
