"""GPT-2 in NumPy, with fastnorm's layer norm and softmax, beside the same in plain NumPy.

It checks that greedy decoding gives the same tokens.

Needs the `examples` extra, and downloads distilbert/distilgpt2 (350 MB) on its first run.
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import fastnorm

MODEL, LAYERS, HEADS = "distilbert/distilgpt2", 6, 12
Function = Callable[..., np.ndarray]


def plain_layer_norm(x: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(
        x.var(-1, keepdims=True) + 1e-5
    ) * weight + bias


def plain_softmax(x: np.ndarray, *, scale: float, where: np.ndarray) -> np.ndarray:
    scores = np.where(where, scale * x, -np.inf)
    shares = np.exp(scores - scores.max(-1, keepdims=True))
    return shares / shares.sum(-1, keepdims=True)


class GPT2:
    """One sequence, with the keys and values of the tokens so far."""

    def __init__(self, weights: dict[str, np.ndarray], norm: Function, softmax: Function) -> None:
        self.weights, self.norm, self.softmax = weights, norm, softmax
        self.seen = [np.empty((2, HEADS, 0, 64), np.float32)] * LAYERS
        self.seconds = 0.0  # in those two functions

    def timed(self, function: Function, *arrays: np.ndarray, **options: object) -> np.ndarray:
        start = time.perf_counter()
        y = function(*arrays, **options)
        self.seconds += time.perf_counter() - start
        return y

    def normalize(self, name: str, x: np.ndarray) -> np.ndarray:
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return self.timed(self.norm, x, weight, bias)

    def linear(self, name: str, x: np.ndarray) -> np.ndarray:
        return x @ self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def attend(self, layer: int, x: np.ndarray) -> np.ndarray:
        projected = self.linear(f"h.{layer}.attn.c_attn", x)
        heads = projected.reshape(len(x), 3, HEADS, -1).transpose(1, 2, 0, 3)
        keys, values = self.seen[layer] = np.concatenate([self.seen[layer], heads[1:]], axis=2)
        scores = heads[0] @ keys.swapaxes(1, 2)
        visible = np.tri(*scores.shape[1:], keys.shape[1] - len(x), dtype=bool)
        mixed = self.timed(self.softmax, scores, scale=1 / 8, where=visible) @ values
        return self.linear(f"h.{layer}.attn.c_proj", mixed.swapaxes(0, 1).reshape(x.shape))

    def next_token(self, tokens: list[int]) -> int:
        start = self.seen[0].shape[2]
        x = (
            self.weights["wte.weight"][tokens[start:]]
            + self.weights["wpe.weight"][start : len(tokens)]
        )
        for layer in range(LAYERS):
            x += self.attend(layer, self.normalize(f"h.{layer}.ln_1", x))
            h = self.linear(f"h.{layer}.mlp.c_fc", self.normalize(f"h.{layer}.ln_2", x))
            h *= 0.5 + 0.5 * np.tanh((2 / np.pi) ** 0.5 * (h + 0.044715 * h * h * h))
            x += self.linear(f"h.{layer}.mlp.c_proj", h)
        return int(np.argmax(self.weights["wte.weight"] @ self.normalize("ln_f", x[-1])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="The best way to train a neural network is")
    parser.add_argument("--tokens", type=int, default=30, help="how many to generate")
    arguments = parser.parse_args()
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    prompt = tokenizer.encode(arguments.prompt).ids
    if not 0 < len(prompt) <= 1024 - arguments.tokens:
        parser.error("the prompt must not be empty, and must leave room within 1024 tokens")
    stored = load_file(hf_hub_download(MODEL, "model.safetensors"))
    weights = {name.removeprefix("transformer."): array for name, array in stored.items()}
    results = []
    for name, norm, softmax in (
        ("fastnorm", fastnorm.layer_norm, fastnorm.softmax),
        ("NumPy", plain_layer_norm, plain_softmax),
    ):
        model, tokens = GPT2(weights, norm, softmax), list(prompt)
        for _ in range(arguments.tokens):
            tokens.append(model.next_token(tokens))
        results.append(tokens)
        print(f"{name}, {model.seconds * 1e3:.1f} ms in norms and softmax:")
        print(f"  {tokenizer.decode(tokens)!r}")
    if results[0] != results[1]:
        raise SystemExit("The tokens differ.")
    print("The tokens are the same.")


if __name__ == "__main__":
    main()
