"""A diffusion U-Net with random weights, under three backends of torch.compile.

    python -m asv_benchmarks.torch_unet

It needs diffusers, and for the default backend a C++ compiler.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from diffusers import UNet2DConditionModel
from torch.fx import Graph, GraphModule

from fastnorm.torch._backend import fuse_norms


class TimingBackend:
    """Adds up the time in the nodes that fastnorm's backend makes, or in those that it replaces."""

    def __init__(self, fuses: bool) -> None:
        self.fuses, self.seconds, self.started = fuses, 0.0, 0.0

    def __call__(self, module: GraphModule, inputs: list[Any]) -> Callable[..., Any]:
        def start() -> None:
            self.started = time.perf_counter()

        def stop() -> None:
            self.seconds += time.perf_counter() - self.started

        graph = Graph()
        graph.output(graph.graph_copy(module.graph, {}))
        twin = GraphModule(module, graph)
        fuse_norms(module if self.fuses else twin, inputs)
        common = {(node.name, node.target) for node in graph.nodes}
        for node in list(module.graph.nodes):
            if node.op.startswith("call") and (node.name, node.target) not in common:
                with module.graph.inserting_before(node):
                    module.graph.call_function(start)
                with module.graph.inserting_after(node):
                    module.graph.call_function(stop)
        module.recompile()
        return module.forward


def summary(times: list[float]) -> str:
    low, median, high = (1e3 * each for each in statistics.quantiles(times))
    return f"{median:.1f} ± {(high - low) / 2:.1f} ms"


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--channels-last", action="store_true")
    parser.add_argument("--without-default", action="store_true", help="it compiles for minutes")
    options = parser.parse_args()
    torch.manual_seed(0)
    model = UNet2DConditionModel(
        block_out_channels=(128, 256, 512),
        down_block_types=("CrossAttnDownBlock2D", "CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D", "CrossAttnUpBlock2D"),
        layers_per_block=1,
        cross_attention_dim=256,
    ).eval()
    inputs = torch.randn(2, 4, 32, 32), torch.tensor(10), torch.randn(2, 77, 256)
    if options.channels_last:
        model.to(memory_format=torch.channels_last)
    backends = {"eager": TimingBackend(fuses=False), "fastnorm": TimingBackend(fuses=True)}
    models = {name: torch.compile(model, backend=each) for name, each in backends.items()}
    if not options.without_default:
        models["default"] = torch.compile(model)
    expected = model(*inputs).sample
    for each in models.values():
        torch.testing.assert_close(each(*inputs).sample, expected, rtol=1e-4, atol=1e-4)
    norms, wholes = {name: [] for name in backends}, {name: [] for name in models}
    for _ in range(options.rounds):
        for name, each in models.items():  # in turns, so that all meet the same noise
            if name in backends:
                backends[name].seconds = 0.0
            started = time.perf_counter()
            each(*inputs)
            wholes[name].append(time.perf_counter() - started)
            if name in backends:
                norms[name].append(backends[name].seconds)
    for title, times in (("norms and what is fused", norms), ("whole model", wholes)):
        print(f"{title}: " + ", ".join(f"{name} {summary(each)}" for name, each in times.items()))


if __name__ == "__main__":
    main()
