"""Compares a graph of the zoo with its twin in float64."""

import math

import torch
from safetensors.numpy import load_file

from kinds import Arrays, Tensors
from moonfuse_cli import output_of
from parity import errors
from twins.parts import Twin

UPDATES = 2
UPDATE_TOLERANCE = 0.02  # of the change in the loss


def in_float64(twin: Twin) -> Tensors:
    """Converts the twin, and gives its batch. As in `moonfuse run --grad`, only batch norm works as in training."""
    twin.double().eval()
    for module in twin.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.train()
    return {name: value.double() if value.is_floating_point() else value for name, value in twin.batch.items()}


def expected(twin: Twin, batch: Tensors) -> Arrays:
    """The loss, the outputs and the gradients, which it also leaves in the twin."""
    twin.zero_grad()
    loss, outputs = twin(batch)
    loss.backward()
    outputs = {name: value * twin.valid.get(name, 1) for name, value in outputs.items()}
    gradients = {f"grad.{name}": value.grad for name, value in twin.trained().items()}
    return {name: value.detach().numpy() for name, value in ({"loss": loss} | outputs | gradients).items()}


def loss_after_updates(twin: Twin, batch: Tensors) -> float:
    """The twin must hold the gradients for the first update."""
    optimizer = torch.optim.Adam(twin.trained().values())
    for _ in range(UPDATES - 1):
        optimizer.step()
        expected(twin, batch)
    optimizer.step()
    return twin(batch)[0].item()


def check_results(twin: Twin, arguments: list[str], folder: str) -> tuple[float, str]:
    """The largest relative error, and where it is. `arguments` give `moonfuse run` the twin's graph and tensors."""

    def computed(*flags: str) -> Arrays:
        output_of("run", *arguments, "--grad", *flags, "--out", f"{folder}/out.safetensors")
        return load_file(f"{folder}/out.safetensors")

    batch = in_float64(twin)
    wanted = expected(twin, batch)
    worst = max(errors(wanted, computed()))
    before, after = wanted["loss"].item(), loss_after_updates(twin, batch)
    if abs(computed("--steps", str(UPDATES))["loss"].item() - after) < UPDATE_TOLERANCE * abs(after - before):
        return worst
    return math.inf, f"the loss after {UPDATES} updates"
