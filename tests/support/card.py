"""A pretend Apple GPU. It computes on the CPU, and refuses what the real one cannot do."""

import threading

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

MPS = torch.device("mps")
_FACTS = {"device": MPS, "is_cpu": False, "is_mps": True}
_MOVES = {"to", "cpu", "copy_", "new_tensor", "tensor", "as_tensor"}


class RefusedError(Exception):
    """Not a RuntimeError, so that nothing in the engine handles it."""


class OnCard(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, arguments=(), options=None):
        if threading.current_thread() is not threading.main_thread():
            raise RefusedError("the card was called from a second thread")
        with torch._C.DisableTorchFunctionSubclass():
            return function(*arguments, **(options or {}))

    def __deepcopy__(self, memo):
        copied = self.detach().clone().requires_grad_(self.requires_grad)
        vars(copied).update(vars(self))
        return copied


class PretendCard(TorchFunctionMode):
    """While it is entered, tensors can be made on `mps`. `calls` counts the work done there."""

    calls = 0

    def __torch_function__(self, function, types, arguments=(), options=None):
        options = options or {}
        name = getattr(function, "__name__", "")
        tensors = _tensors_in((arguments, options))
        on_card = any(isinstance(tensor, OnCard) for tensor in tensors)
        if name == "__get__" and on_card and function.__self__.__name__ in _FACTS:
            return _FACTS[function.__self__.__name__]
        if name == "_has_compatible_shallow_copy_type":  # so a moved network gets new parameters
            return False
        if name == "_parse_to":
            return function(*arguments, **options)
        if on_card:
            self.calls += 1
            _check(name, arguments, tensors)

        target = _target(name, arguments, options)
        if target == "mps":
            options = options | {"device": "cpu"} if "device" in options else options
            arguments = ["cpu" if _is_device(value) else value for value in arguments]
        result = function(*arguments, **options)
        ends_on_card = target == "mps" if target else on_card
        if target and tensors and result is tensors[0] and ends_on_card != on_card:
            result = result.clone()
        if ends_on_card and name != "copy_":
            for tensor in _tensors_in(result):
                if tensor.dtype == torch.float64:
                    raise RefusedError(f"{name} made float64 on the card")
                tensor.__class__ = OnCard
        return result


def _tensors_in(values):
    if isinstance(values, torch.Tensor):
        return [values]
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def _is_device(value):
    return isinstance(value, str | torch.device)


def _target(name, arguments, options):
    """The kind of device that a call names, if any."""
    if name == "cpu":
        return "cpu"
    named = options.get("device")
    if name == "to":
        named = next(filter(_is_device, arguments), named)
    return named and torch.device(named).type


def _check(name, arguments, tensors):
    if name in ("numpy", "__array__"):
        raise RefusedError("numpy cannot read a tensor on the card")
    if name.startswith("unique") and tensors[0].dtype == torch.int64:
        raise RefusedError("unique would cut int64 to 32 bits")
    if name.startswith("adaptive_avg_pool") and tensors[0].shape[-1] % arguments[1]:
        raise RefusedError("an adaptive pool needs sizes that divide")
    if name in _MOVES:
        return
    if name in ("__getitem__", "__setitem__") and isinstance(arguments[0], OnCard):
        tensors = _tensors_in(arguments[2:])  # an index may be on the CPU
    if any(not isinstance(tensor, OnCard) and tensor.ndim for tensor in tensors):
        raise RefusedError(f"{name} mixes the card's tensors with the CPU's")
