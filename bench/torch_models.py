"""The same networks in eager PyTorch, written independently of the zoo's specs."""

import torch
from torch import nn


def _conv(inputs, outputs, size, stride=1):
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)


def _norm_relu(channels):
    return nn.BatchNorm2d(channels), nn.ReLU(inplace=True)


def _classifier(channels, classes):
    return nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes)


class _Bottleneck(nn.Sequential):
    def __init__(self, channels, growth):
        super().__init__(
            *(*_norm_relu(channels), _conv(channels, 4 * growth, 1)),
            *(*_norm_relu(4 * growth), _conv(4 * growth, growth, 3)),
        )

    def forward(self, x):
        return torch.cat([x, super().forward(x)], 1)


def densenet_bc(depth, growth, classes):
    channels = 2 * growth
    layers = [_conv(3, channels, 3)]
    for block in range(3):
        for _ in range((depth - 4) // 6):
            layers.append(_Bottleneck(channels, growth))
            channels += growth
        if block < 2:
            layers += [*_norm_relu(channels), _conv(channels, channels // 2, 1), nn.AvgPool2d(2)]
            channels //= 2
    return nn.Sequential(*layers, *_norm_relu(channels), *_classifier(channels, classes))


class _BasicBlock(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.body = nn.Sequential(
            *(_conv(inputs, outputs, 3, stride), *_norm_relu(outputs)),
            *(_conv(outputs, outputs, 3), nn.BatchNorm2d(outputs)),
        )
        self.shortcut = nn.Identity()
        if stride > 1:
            self.shortcut = nn.Sequential(_conv(inputs, outputs, 1, 2), nn.BatchNorm2d(outputs))

    def forward(self, x):
        return torch.relu_(self.body(x).add_(self.shortcut(x)))


def resnet18(classes):
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = _conv(3, 64, 7, 2), *_norm_relu(64), nn.MaxPool2d(3, 2, 1)
    blocks = map(_BasicBlock, widths, widths[1:])
    return nn.Sequential(*stem, *blocks, *_classifier(512, classes))


class Vit(nn.Module):
    def __init__(self, layers, width, heads, patch, image_size, classes):
        super().__init__()
        self.patches = nn.Conv2d(3, width, patch, patch)
        self.token = nn.Parameter(torch.zeros(1, 1, width))
        self.positions = nn.Parameter(torch.zeros((image_size // patch) ** 2 + 1, width))
        options = {"dropout": 0.0, "activation": "gelu", "batch_first": True, "norm_first": True}
        self.blocks = nn.Sequential(
            *(nn.TransformerEncoderLayer(width, heads, 4 * width, **options) for _ in range(layers))
        )
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, classes)

    def forward(self, images):
        x = self.patches(images).flatten(2).transpose(1, 2)
        x = torch.cat([self.token.expand(len(x), -1, -1), x], 1) + self.positions
        return self.head(self.norm(self.blocks(x))[:, 0])


def training_step(network, batch, image_size, optimizer, device="cpu", transform=lambda fn: fn):
    """A function that runs one step on a fixed channels-last batch."""
    network = transform(network.to(device, memory_format=torch.channels_last))
    images = torch.rand(batch, 3, image_size, image_size)
    images = images.to(device, memory_format=torch.channels_last)
    labels = torch.randint(10, (batch,), device=device)
    if optimizer == "sgd":
        update = torch.optim.SGD(network.parameters(), 1e-3, 0.9, weight_decay=1e-4, nesterov=True)
    else:
        update = torch.optim.AdamW(network.parameters(), 1e-3)

    def step():
        update.zero_grad()
        nn.functional.cross_entropy(network(images), labels).backward()
        update.step()

    return step
