"""Layers and operations give PyTorch's values and gradients, from PyTorch's own parameters."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from torch import nn

MOONFUSE = os.environ.get("MOONFUSE", "build/moonfuse")
TOLERANCE = 2e-5


def channels_last(call):
    return lambda x: call(x.movedim(-1, 1)).movedim(1, -1)


def rotate_halves(x):
    angle = torch.arange(x.shape[-2])[:, None] * 10000 ** (-torch.arange(0, 12, 2, dtype=x.dtype) / 12)
    turned = torch.complex(*x.chunk(2, -1)) * torch.polar(torch.ones_like(angle), angle)
    return torch.cat([turned.real, turned.imag], -1)


def slope(y, x):
    return torch.autograd.grad(y, x, create_graph=True)[0]


def attend(x):
    return ((x @ x.mT / 12**0.5) + torch.full((11, 11), -torch.inf).triu(1)).softmax(-1) @ x


torch.manual_seed(0)
IMAGES, ROWS = (3, 9, 11, 12), (3, 11, 12)
# Each has a Lua expression in x and NAME, the shape of x, and what PyTorch does.
LAYERS = [
    ("nn.conv2d(NAME, 20, 3)(x)", IMAGES, nn.Conv2d(12, 20, 3)),
    ("nn.conv2d(NAME, 70, 3, { stride = 2, padding = 1 })(x)", IMAGES, nn.Conv2d(12, 70, 3, 2, 1)),
    ("nn.conv2d(NAME, 8, { 2, 4 }, { padding = 'same' })(x)", IMAGES, nn.Conv2d(12, 8, (2, 4), padding="same")),
    ("nn.conv2d(NAME, 8, 1, { stride = { 1, 3 } })(x)", IMAGES, nn.Conv2d(12, 8, 1, (1, 3))),
    ("nn.conv2d(NAME, 6, 3, { groups = 3, dilation = 2 })(x)", IMAGES, nn.Conv2d(12, 6, 3, dilation=2, groups=3)),
    ("nn.conv2d(NAME, 12, 3, { groups = 12, padding = 1 })(x)", IMAGES, nn.Conv2d(12, 12, 3, 1, 1, groups=12)),
    ("nn.conv1d(NAME, 24, 4, { groups = 12, stride = 3, padding = 2 })(x)", ROWS, nn.Conv1d(12, 24, 4, 3, 2, 1, 12)),
    ("nn.conv1d(NAME, 5, 3, { padding = 'valid' })(x)", ROWS, nn.Conv1d(12, 5, 3)),
    ("nn.max_pool2d(x, 3, { stride = 2, padding = 1 })", IMAGES, nn.MaxPool2d(3, 2, 1)),
    ("nn.avg_pool2d(x, { 2, 3 }, { padding = 1 })", IMAGES, nn.AvgPool2d((2, 3), padding=1)),
    ("nn.max_pool1d(x, 2)", ROWS, nn.MaxPool1d(2)),
    ("nn.avg_pool1d(x, 4, { stride = 1 })", ROWS, nn.AvgPool1d(4, 1)),
    ("nn.batch_norm(NAME)(x)", IMAGES, nn.BatchNorm2d(12)),
    ("nn.group_norm(NAME, 3)(x)", IMAGES, nn.GroupNorm(3, 12)),
]
FUNCTIONS = [
    ("nn.rms_norm(NAME, { eps = 1e-6 })(x)", ROWS, nn.RMSNorm(12, 1e-6)),
    ("nn.rotary(x)", ROWS, rotate_halves),
    ("x:pad({ 2, -1, 0, 3 }, { value = 7 })", ROWS, lambda x: F.pad(x, (2, -1, 0, 3), value=7)),
    *(
        (f"x:pad({{ 2, 1, 0, 3 }}, {{ mode = '{mode}' }})", ROWS, lambda x, mode=mode: F.pad(x, (2, 1, 0, 3), mode))
        for mode in ("reflect", "replicate", "circular")
    ),
    ("select(3, x:split(5, -1))", ROWS, lambda x: x.split(5, -1)[2]),
    ("(x:relu() + x:lt(-0.3)):prod(1)", ROWS, lambda x: (x.relu() + (x < -0.3)).prod(1)),
    ("x:tril(-1) + 2 * x:triu(3)", ROWS, lambda x: x.tril(-1) + 2 * x.triu(3)),
    ("x:roll(-13, 1):cumsum(-1):cumsum(0)", ROWS, lambda x: x.roll(-13, 1).cumsum(-1).cumsum(0)),
    ("(x:sort())", ROWS, lambda x: x.sort().values),
    ("(x:sort { dim = 0, descending = true })", ROWS, lambda x: x.sort(0, descending=True).values),
    ("x * x:round():argsort(1, true)", ROWS, lambda x: x * x.round().argsort(dim=1, descending=True, stable=True)),
    ("x * (x * 2):int():argsort()", ROWS, lambda x: x * (x * 2).int().argsort(stable=True)),
    ("x * x:log():argsort()", ROWS, lambda x: x * x.log().argsort(stable=True)),
    ("(x:topk(2))", ROWS, lambda x: x.topk(2).values),
    ("multiply(x:topk(9, 1, false))", ROWS, lambda x: torch.mul(*x.topk(9, 1, False))),
    ("multiply(x:topk(50))", (2, 5000), lambda x: torch.mul(*x.topk(50))),
    ("multiply(x:sort())", (2, 3000), lambda x: torch.mul(*x.sort(stable=True))),
    ("x * x:sign() + ((x * 8):floor() / 4):round()", ROWS, lambda x: x * x.sign() + ((x * 8).floor() / 4).round()),
    ("mf.grad(mf.grad(x:tanh():sum(), x):norm(), x)", ROWS, lambda x: slope(slope(x.tanh().sum(), x).norm(), x)),
    ("mf.grad(nn.attention(x, x, x, { causal = true }):norm(), x)", ROWS, lambda x: slope(attend(x).norm(), x)),
]


def prepare():
    """The graph's lines, its inputs, and each wanted tensor with its expression."""
    lines, given, wanted = [], {}, {}
    for number, (expression, shape, call) in enumerate(LAYERS + FUNCTIONS):
        name, x = f"case{number}", torch.randn(shape).double().requires_grad_()
        leaves = {f"{name}_x": x}
        if isinstance(call, nn.Module):
            leaves |= {f"{name}.{key}": value for key, value in call.double().named_parameters()}
            for parameter in call.parameters():
                parameter.data += 0.1 * torch.randn(parameter.shape)
        y = (channels_last(call) if number < len(LAYERS) else call)(x)
        weights = torch.randn(y.shape)
        (y * weights).sum().backward()
        given |= {key: value.detach().float() for key, value in leaves.items()} | {f"{name}_by": weights}
        results = {name: y} | {f"grad.{key}": value.grad for key, value in leaves.items()}
        wanted |= {key: (expression, value.detach()) for key, value in results.items()}
        lines.append(f"add('{name}', {{ {', '.join(map(str, shape))} }}, function(x, NAME) return {expression} end)")
    return lines, given, wanted


GRAPH = """
local mf, nn = require "moonfuse", require "moonfuse.nn"
local outputs, loss = {}, 0
local function multiply(a, b) return a * b end
local function add(name, shape, build)
  outputs[name] = build(mf.parameter(name .. "_x", shape), name)
  loss = loss + (outputs[name] * mf.input(name .. "_by", outputs[name].shape)):sum()
end
%s
return mf.model { outputs = outputs, loss = loss }
"""

lines, given, wanted = prepare()
with tempfile.TemporaryDirectory() as temporary:
    graph, inputs, outputs = (Path(temporary, name) for name in ("layers.lua", "in", "out"))
    graph.write_text(GRAPH % "\n".join(lines))
    save_file(given, inputs)
    subprocess.run([MOONFUSE, "run", graph, "--in", inputs, "--grad", "--out", outputs, *sys.argv[1:]], check=True)
    got = load_file(outputs)
for key, (expression, value) in wanted.items():
    assert got[key].shape == value.shape, (expression, key, got[key].shape, value.shape)
    error = (got[key] - value).norm() / value.norm()
    assert error < TOLERANCE, (expression, key, error)
print(f"{len(wanted)} values and gradients of {len(lines)} layers and operations agree with PyTorch")
