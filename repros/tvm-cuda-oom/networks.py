"""The tasks' models, with random weights."""

import torch
import torchvision


def network_and_input(name: str, batch: int) -> tuple[torch.nn.Module, torch.Tensor]:
    torch.manual_seed(0)
    if name.startswith("dense-"):
        width, depth = map(int, name.removeprefix("dense-").split("x"))
        layers = (torch.nn.Linear(width, width) for _ in range(depth))
        return torch.nn.Sequential(*layers).eval(), torch.randn(batch, width)
    return torchvision.models.get_model(name).eval(), torch.randn(batch, 3, 224, 224)
