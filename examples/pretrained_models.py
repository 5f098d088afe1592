"""Accelerate two pretrained models, check their predictions, and time them before and after.

Needs torch, transformers, scikit-learn and pillow. Downloads the models from Hugging Face.
"""

import argparse
import copy
import time
from collections.abc import Callable

import numpy as np
import torch
import transformers
from sklearn.datasets import load_sample_images
from torch import Tensor, nn

from fastnorm.torch import accelerate

RESNET = "microsoft/resnet-50"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


class NormClock:
    """Adds up the time in a model's norm layers, forward and backward."""

    def __init__(self, model: nn.Module) -> None:
        self.seconds = self.started = 0.0
        for module in model.modules():
            if "Norm" in type(module).__name__:
                module.register_forward_pre_hook(self.start)
                module.register_forward_hook(self.stop_forward)

    def start(self, *_: object) -> None:
        self.started = time.perf_counter()

    def stop(self, *_: object) -> None:
        self.seconds += time.perf_counter() - self.started

    def stop_forward(self, module: nn.Module, inputs: object, output: Tensor) -> None:
        self.stop()
        if output.grad_fn is not None:  # batch norm's backward is this one node
            output.grad_fn.register_prehook(self.start)
            output.grad_fn.register_hook(self.stop)


def compare(title: str, model: nn.Module, task: Callable[[nn.Module], Tensor], rounds: int) -> None:
    """`task` runs a model and returns its predictions."""
    models = copy.deepcopy(model), accelerate(copy.deepcopy(model))
    clocks = [NormClock(each) for each in models]
    norms, wholes = ([], []), ([], [])
    for turn in range(rounds + 1):
        predictions = []
        models[1].load_state_dict(models[0].state_dict())  # training amplifies any rounding
        for i in (0, 1) if turn % 2 else (1, 0):  # in turns, so that both meet the same noise
            clocks[i].seconds, started = 0.0, time.perf_counter()
            predictions.append(task(models[i]))
            wholes[i].append(time.perf_counter() - started)
            norms[i].append(clocks[i].seconds)
        if not torch.equal(*predictions):
            raise SystemExit(f"{title}: the predictions differ")
    print(f"{title}: same predictions")
    for name, times in (("norm layers", norms), ("whole model", wholes)):
        # The quartiles, after a warm-up.
        before, after = (1e3 * np.percentile(each[1:], [25, 50, 75]) for each in times)
        texts = (f"{q[1]:7.1f} ± {(q[2] - q[0]) / 2:5.1f} ms" for q in (before, after))
        print(f"  {name} {' -> '.join(texts)}, {after[1] / before[1]:.2f} of PyTorch's")


def photographs() -> Tensor:
    """Two 224 x 224 images, scaled as ImageNet's are."""
    pixels = torch.from_numpy(np.stack(load_sample_images().images)[:, :, 106:533] / 255)
    scaled = (pixels - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    images = scaled.permute(0, 3, 1, 2).float().contiguous()
    return torch.nn.functional.interpolate(images, 224, mode="bilinear", antialias=True)


def resnet(rounds: int) -> None:
    model, images = transformers.ResNetForImageClassification.from_pretrained(RESNET), photographs()

    @torch.no_grad()
    def classify(model: nn.Module) -> Tensor:
        return model(images).logits.argmax(1)

    labels = classify(model)

    def train(model: nn.Module) -> Tensor:
        model.zero_grad()
        output = model(images, labels=labels)
        output.loss.backward()
        torch.optim.SGD(model.parameters(), lr=1e-5).step()
        return output.logits.argmax(1)

    compare("ResNet-50, inference", model.eval(), classify, rounds)
    compare("ResNet-50, training step", model.train(), train, rounds)


def smollm(rounds: int, length: int) -> None:
    try:
        model = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM, dtype=torch.float32)
        tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM)
        prompt = tokenizer("Neural networks use normalization to", return_tensors="pt").input_ids
        title = "SmolLM2-135M"
    except OSError:
        config = transformers.LlamaConfig(
            vocab_size=49152,
            hidden_size=576,
            intermediate_size=1536,
            num_hidden_layers=30,
            num_attention_heads=9,
            num_key_value_heads=3,
            tie_word_embeddings=True,
        )
        model, prompt = transformers.LlamaForCausalLM(config), torch.arange(3, 9)[None]
        title = "SmolLM2-135M with random weights"

    def decode(model: nn.Module) -> Tensor:
        return model.generate(prompt, do_sample=False, min_new_tokens=length, max_new_tokens=length)

    compare(f"{title}, decoding {length} tokens", model.eval(), decode, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--quick", action="store_true", help="one round: a check, not a measurement"
    )
    quick = parser.parse_args().quick
    torch.manual_seed(0)
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads")
    resnet(rounds=1 if quick else 20)
    smollm(rounds=1 if quick else 10, length=4 if quick else 32)


if __name__ == "__main__":
    main()
