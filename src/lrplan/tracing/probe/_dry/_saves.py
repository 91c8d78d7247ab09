"""Saves that take no time or space, and can still be loaded.

A dry run reaches every save of the job within a minute, and the overlay keeps them in memory. So
the large tensors of a save read as zeros. Counts, rates and all else are saved as they are.
"""

from __future__ import annotations

import json
import pickle
import struct
import types
from functools import partial
from typing import Any, Callable

from .._patching import after_import, around
from ._state import DryState

_LARGE = 10_000
_HEADER_LENGTH = struct.Struct("<Q")


def prepare(state: DryState) -> None:
    """Wrap the two functions that write nearly all checkpoints."""
    torch = state.torch
    pickling = _pickling_without_weights(torch)

    def save(original: Callable[..., None], /, *args: Any, **more: Any) -> None:
        is_default = len(args) <= 2 and "pickle_module" not in more
        original(*args, **more, **({"pickle_module": pickling} if is_default else {}))

    state.replace(torch, "save", save)
    around(torch._utils, "_rebuild_tensor_v2", _load_tensor)  # torch's file format names it.
    after_import(
        "safetensors.torch",
        lambda module: state.replace(module, "save_file", partial(_save_tensors, module)),
    )


def _is_large(tensor: Any) -> bool:
    return bool(tensor.is_floating_point() and tensor.numel() > _LARGE)


def _pickling_without_weights(torch: Any) -> Any:
    """Return a copy of `pickle` that writes a large tensor as one zero, repeated to its shape."""

    class Pickler(pickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            if type(value) is torch.Tensor and value.layout is torch.strided and _is_large(value):
                return value.new_zeros(()).expand(value.shape).__reduce_ex__(2)
            return NotImplemented

    module = types.ModuleType("pickle")
    vars(module).update(vars(pickle), Pickler=Pickler)
    return module


def _load_tensor(rebuild: Callable[..., Any], /, *args: Any, **more: Any) -> Any:
    """Give repeated zeros their own memory as they are loaded, since the job may write there."""
    tensor = rebuild(*args, **more)
    return tensor.contiguous() if _is_large(tensor) and not any(tensor.stride()) else tensor


def _save_tensors(
    module: Any, save_file: Any, tensors: Any, filename: Any, metadata: Any = None
) -> Any:
    """Write a safetensors file whose data is a hole. The library names the types and the order."""
    if not any(map(_is_large, tensors.values())):
        return save_file(tensors, filename, metadata)
    samples = module.save({name: each.new_zeros(1) for name, each in tensors.items()}, metadata)
    (length,) = _HEADER_LENGTH.unpack_from(samples)
    header = json.loads(samples[_HEADER_LENGTH.size :][:length])
    end = 0
    for name in sorted(tensors, key=lambda name: header[name]["data_offsets"]):
        start, end = end, end + tensors[name].numel() * tensors[name].element_size()
        header[name].update(shape=list(tensors[name].shape), data_offsets=[start, end])
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with open(filename, "wb") as file:
        file.write(_HEADER_LENGTH.pack(len(text)) + text)
        file.truncate(file.tell() + end)
    return None
