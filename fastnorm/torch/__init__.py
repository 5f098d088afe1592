"""fastnorm's kernels for PyTorch models on the CPU."""

from fastnorm.torch import functional
from fastnorm.torch._accelerate import accelerate, restore
from fastnorm.torch._switchable import SwitchableNorm

__all__ = ["SwitchableNorm", "accelerate", "functional", "restore"]
