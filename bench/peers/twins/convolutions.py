"""Networks on images, which come with their channels last."""

import torch
import torch.nn.functional as F
from torch import nn

from kinds import Tensor, Tensors
from twins.parts import Results, Twin


class NormedConvolution(nn.Module):
    def __init__(self, inputs: int, outputs: int, size: int, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
        self.bn = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.bn(self.conv(x))


class ResidualBlock(nn.Module):
    """One that adds channels halves the image's sides."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = 1 if inputs == outputs else 2
        self.a = NormedConvolution(inputs, outputs, 3, stride)
        self.b = NormedConvolution(outputs, outputs, 3)
        self.skip = nn.Identity() if inputs == outputs else NormedConvolution(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return (self.b(self.a(x).relu()) + self.skip(x)).relu()


class ResNet(Twin):
    def __init__(self, examples: int = 32, width: int = 16, blocks: int = 3, classes: int = 10) -> None:
        super().__init__()
        widths = [growth * width for growth in (1, 2, 4) for _ in range(blocks)]
        self.stem = NormedConvolution(3, width, 3)
        self.classify = nn.Linear(widths[-1], classes)
        self.blocks = nn.Sequential(*map(ResidualBlock, [width, *widths], widths))
        self.batch = {"image": torch.randn(examples, 32, 32, 3), "label": torch.randint(classes, (examples,))}

    def forward(self, batch: Tensors) -> Results:
        x = self.blocks(self.stem(batch["image"].permute(0, 3, 1, 2)).relu())
        logits = self.classify(x.mean((2, 3)))
        return F.cross_entropy(logits, batch["label"]), {"logits": logits}


class Mobile(Twin):
    def __init__(self, examples: int = 16, narrow: int = 32, wide: int = 128) -> None:
        super().__init__()
        self.up = nn.Linear(narrow, wide)
        self.depthwise = nn.Conv2d(wide, wide, 3, padding=1, groups=wide, bias=False)
        self.down = nn.Linear(wide, narrow)
        self.batch = {"image": torch.randn(examples, 32, 32, narrow)}

    def forward(self, batch: Tensors) -> Results:
        x = self.up(batch["image"]).relu().permute(0, 3, 1, 2)
        out = self.down(self.depthwise(x).tanh().permute(0, 2, 3, 1))
        return out.square().mean(), {"out": out}
