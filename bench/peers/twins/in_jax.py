"""Some of the twins in JAX. Each gives the loss from the PyTorch twin's parameters and batch."""

import jax
import jax.numpy as jnp

from kinds import Tensor, Tensors

GPT_LAYERS, GPT_HEADS = 4, 4


def linear(params: Tensors, name: str, x: Tensor) -> Tensor:
    return x @ params[f"{name}.weight"].T + params[f"{name}.bias"]


def dense(params: Tensors, name: str, x: Tensor) -> Tensor:
    """GPT-2's weights are [inputs, outputs]."""
    return x @ params[f"{name}.weight"] + params[f"{name}.bias"]


def layer_norm(params: Tensors, name: str, x: Tensor) -> Tensor:
    x = x - x.mean(-1, keepdims=True)
    return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5) * params[f"{name}.weight"] + params[f"{name}.bias"]


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[..., None], -1).mean()


def gpt_block(params: Tensors, name: str, x: Tensor) -> Tensor:
    projected = dense(params, f"{name}.attn.c_attn", layer_norm(params, f"{name}.ln_1", x))
    queries, keys, values = (part.reshape(*x.shape[:2], GPT_HEADS, -1) for part in jnp.split(projected, 3, -1))
    mixed = jax.nn.dot_product_attention(queries, keys, values, is_causal=True)
    x += dense(params, f"{name}.attn.c_proj", mixed.reshape(x.shape))
    hidden = jax.nn.gelu(dense(params, f"{name}.mlp.c_fc", layer_norm(params, f"{name}.ln_2", x)))
    return x + dense(params, f"{name}.mlp.c_proj", hidden)


def gpt(params: Tensors, batch: Tensors) -> Tensor:
    words = params["transformer.wte.weight"]
    x = words[batch["ids"]] + params["transformer.wpe.weight"]
    for layer in range(GPT_LAYERS):
        x = gpt_block(params, f"transformer.h.{layer}", x)
    return cross_entropy(layer_norm(params, "transformer.ln_f", x) @ words.T, batch["target"])


def gcn(params: Tensors, batch: Tensors) -> Tensor:
    source, target, nodes = batch["from"], batch["to"], len(batch["x"])
    scale = jax.lax.rsqrt(jax.ops.segment_sum(jnp.ones(len(target)), target, nodes))

    def convolve(name: str, x: Tensor) -> Tensor:
        messages = linear(params, name, x)[source] * (scale[source] * scale[target])[:, None]
        return jax.ops.segment_sum(messages, target, nodes)

    return cross_entropy(convolve("two", jax.nn.relu(convolve("one", batch["x"]))), batch["label"])


def penalty(params: Tensors, batch: Tensors) -> Tensor:
    def critic(x: Tensor) -> Tensor:
        return linear(params, "out", jnp.tanh(linear(params, "two", jnp.tanh(linear(params, "one", x)))))

    real, fake, mix = batch["real"], batch["fake"], batch["mix"]
    slope = jax.grad(lambda x: critic(x).sum())(mix * real + (1 - mix) * fake)
    return critic(fake).mean() - critic(real).mean() + 10 * jnp.square(jnp.linalg.norm(slope, axis=1) - 1).mean()


LOSSES = {"gpt": gpt, "gcn": gcn, "penalty": penalty}
