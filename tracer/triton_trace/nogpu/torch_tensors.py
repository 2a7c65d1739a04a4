"""Keeps on the CPU the tensors that a script asks for on "cuda".

Only the functions that take a device are wrapped. A TorchFunctionMode would hold for one thread only, and Dynamo would
trace through it for every operation.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch

from triton_trace.nogpu.torch_cuda import is_called_by_torch

_FACTORIES = (
    *("arange", "as_tensor", "asarray", "empty", "empty_strided", "eye", "full", "linspace", "logspace", "normal"),
    *("ones", "rand", "randint", "randn", "randperm", "scalar_tensor", "tensor", "tril_indices", "triu_indices"),
    *("zeros", "empty_like", "full_like", "ones_like", "rand_like", "randint_like", "randn_like", "zeros_like"),
    *("bartlett_window", "blackman_window", "empty_permuted", "hamming_window", "hann_window", "kaiser_window"),
)
_METHODS = ("new_empty", "new_empty_strided", "new_full", "new_ones", "new_tensor", "new_zeros")
_BEFORE_CUDAS_LOADER = 19


def _on_cpu(device: Any) -> Any:
    if isinstance(device, torch.device):
        return torch.device("cpu") if device.type == "cuda" else device
    if isinstance(device, str):
        return "cpu" if device.startswith("cuda") else device
    return "cpu" if type(device) is int else device


def _redirected(function: Callable[..., Any], position: int | None = None) -> Callable[..., Any]:
    """Wraps `function` so that its device, a keyword or the argument at `position`, is "cpu" in place of "cuda"."""

    @functools.wraps(function)
    def redirected(*args: Any, **kwargs: Any) -> Any:
        if "device" in kwargs:
            kwargs["device"] = _on_cpu(kwargs["device"])
        elif position is not None and len(args) > position:
            args = (*args[:position], _on_cpu(args[position]), *args[position + 1 :])
        if "pin_memory" in kwargs:
            kwargs["pin_memory"] = False
        return function(*args, **kwargs)

    return redirected


def install() -> None:
    from torch.utils._device import _device_constructors

    _device_constructors()  # It caches the functions that torch.set_default_device applies to: the originals.
    for name in _FACTORIES:
        factory = _redirected(getattr(torch, name))
        factory.__module__, factory.__qualname__ = "torch", name  # for pickle
        torch.jit._builtins._register_builtin(factory, f"aten::{name}")
        setattr(torch, name, factory)
    for name in _METHODS:
        setattr(torch.Tensor, name, _redirected(getattr(torch.Tensor, name)))
    torch.Tensor.to = _redirected(torch.Tensor.to, position=1)
    torch.Tensor.cuda = _to_cpu
    torch.Tensor.pin_memory = lambda tensor, *_, **__: tensor
    torch.set_default_device = _redirected(torch.set_default_device, position=0)
    context = torch.utils._device.DeviceContext
    context.__init__ = _redirected(context.__init__, position=1)
    torch.serialization.register_package(_BEFORE_CUDAS_LOADER, lambda storage: None, _load_on_cpu)
    _claim_to_be_cuda()
    _autocast_on_cpu()


def _to_cpu(tensor: Any, *_: Any, memory_format: Any = torch.preserve_format, **__: Any) -> Any:
    return tensor.to("cpu", memory_format=memory_format)


def _load_on_cpu(storage: Any, location: str) -> Any:
    return storage if location.startswith("cuda") else None


def _claim_to_be_cuda() -> None:
    """Makes `is_cuda` true for CPU tensors outside torch, since kernels' wrappers often assert it."""
    truth = torch.Tensor.is_cuda.__get__

    def is_cuda(tensor: Any) -> bool:
        return bool(truth(tensor) or (not is_called_by_torch() and tensor.is_cpu))

    torch.Tensor.is_cuda = property(is_cuda)


def _autocast_on_cpu() -> None:
    original = torch.autocast.__init__

    @functools.wraps(original)
    def initialize(self: Any, device_type: str, dtype: Any = None, *args: Any, **kwargs: Any) -> None:
        if device_type == "cuda":
            device_type, dtype = "cpu", dtype or torch.get_autocast_dtype("cuda")
        original(self, device_type, dtype, *args, **kwargs)

    torch.autocast.__init__ = initialize
