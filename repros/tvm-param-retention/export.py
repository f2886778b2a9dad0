"""Build the model and export it with its weights, away from the measured process."""

import os
from pathlib import Path

import torch
import torchvision
import tvm
from backend import target_and_device
from tvm import relay

MODELS = {
    "resnet101": (torchvision.models.resnet101, (1, 3, 224, 224)),
    "dense": (lambda: torch.nn.Linear(4096, 2048), (1, 4096)),
}

target, _ = target_and_device(os.environ["LEAKLAB_TARGET"])
torch.manual_seed(0)
make_model, shape = MODELS[os.environ["MODEL"]]
traced = torch.jit.trace(make_model().eval(), torch.randn(shape))
model, params = relay.frontend.from_pytorch(traced, [("input0", shape)])
with tvm.transform.PassContext(opt_level=3):
    factory = relay.build(model, target=target, params=params)
factory.export_library(str(Path(os.environ["LEAKLAB_PREPARED"], "model.so")))
