import itertools

import torch

layer = torch.nn.Conv1d(8, 8, kernel_size=5)
batches = (torch.ones(2 + n % 10, 8, 64 + n // 10) for n in itertools.count())


@torch.no_grad()
def step() -> int:
    return sum(layer(next(batches)).numel() for _ in range(50))
