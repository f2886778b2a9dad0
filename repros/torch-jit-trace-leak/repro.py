"""Trace a small BERT, save it, load it back and compare, as the transformers tests do."""

import io
import os

import torch
import transformers

CLEAR_REGISTRIES = os.environ["CLEAR_REGISTRIES"] == "yes"
DEVICE = "cuda" if os.environ["LEAKLAB_TARGET"] == "cuda" else "cpu"

config = transformers.BertConfig(
    vocab_size=99,
    hidden_size=32,
    num_hidden_layers=5,
    num_attention_heads=4,
    intermediate_size=37,
    torchscript=True,
    return_dict=False,
)
tokens = torch.arange(13 * 7, device=DEVICE).reshape(13, 7)


def round_trip() -> torch.Tensor:
    torch.manual_seed(0)
    model = transformers.BertModel(config).to(DEVICE).eval()
    saved = io.BytesIO()
    torch.jit.save(torch.jit.trace(model, tokens), saved)
    saved.seek(0)
    with torch.no_grad():
        output = torch.jit.load(saved)(tokens)[0]
        assert torch.allclose(output, model(tokens)[0], atol=1e-5)
    return output


def step() -> torch.Tensor:
    output = round_trip()
    if CLEAR_REGISTRIES:
        torch._C._jit_clear_class_registry()
        torch.jit._recursive.concrete_type_store = torch.jit._recursive.ConcreteTypeStore()
        torch.jit._state._clear_class_state()
    return output
