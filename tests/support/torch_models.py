"""Models for the tests of the PyTorch adapter, and their comparison with the originals."""

import pytest
import torch


def shaken(model):
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(torch.randn_like(parameter), alpha=0.3)
    return model


def tiny_llama():
    transformers = pytest.importorskip("transformers")
    config = transformers.LlamaConfig(
        vocab_size=32,
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
    )
    return transformers.LlamaForCausalLM(config).eval()


def assert_same_step(ours, theirs, *inputs, rtol=1e-5):
    inputs = [each.requires_grad_() for each in inputs]
    y, expected = ours(*inputs), theirs(*inputs)
    assert y.stride() == expected.stride()
    torch.testing.assert_close(y, expected)
    dy = torch.randn_like(y)
    torch.testing.assert_close(
        torch.autograd.grad(y, [*inputs, *ours.parameters()], dy),
        torch.autograd.grad(expected, [*inputs, *theirs.parameters()], dy),
        rtol=rtol,
        atol=1e-4,
    )
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
