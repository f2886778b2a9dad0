"""Build the model and export it with its weights, away from the measured process."""

import os
from pathlib import Path

import models
import tvm
from backend import target_and_device
from tvm import relay

MODEL = os.environ["MODEL"]

target, _ = target_and_device(os.environ["LEAKLAB_TARGET"])
model, params, _ = (
    models.dense(1, 4096, 2048) if MODEL == "dense" else models.from_torchvision(MODEL, 1)
)
with tvm.transform.PassContext(opt_level=3):
    factory = relay.build(model, target=target, params=params)
factory.export_library(str(Path(os.environ["LEAKLAB_PREPARED"], "model.so")))
