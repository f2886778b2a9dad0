"""Serve sentences of mixed lengths from a small transformer, on eight threads at once."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import torch

torch.manual_seed(0)
torch.set_num_threads(1)
layer = torch.nn.TransformerEncoderLayer(256, 8, 1024, batch_first=True)
model = torch.nn.TransformerEncoder(layer, 2).eval()
tokens = torch.randn(1, 512, 256)
lengths = (32 + n * 197 % 480 for n in itertools.count())
workers = ThreadPoolExecutor(8)


@torch.inference_mode()
def answer(length: int) -> float:
    return model(tokens[:, :length])[0, 0, 0].item()


def step() -> list[float]:
    return list(workers.map(answer, itertools.islice(lengths, 16)))
