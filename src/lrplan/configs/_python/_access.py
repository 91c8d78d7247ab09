"""Reading the attributes and the items of values."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from lrplan.configs._python._escapes import LEAVES_ITS_OBJECT
from lrplan.configs._python._state import ScriptState
from lrplan.configs._python._values import (
    Alias,
    Arithmetic,
    Imported,
    Instance,
    Lazy,
    ParameterGroup,
    ParameterGroups,
    PythonCall,
    Tensors,
    Varying,
    identity,
    is_whole_list,
    unfollowed,
)
from lrplan.configs._tree import Tree, Unknown

_CONSTANTS = {
    f"{module}.{name}": getattr(math, name)
    for module in ("math", "numpy", "torch", "jax.numpy")
    for name in ("pi", "e")
}
_ON_ONE_PROCESS = {"num_processes": 1, "sync_gradients": True, "is_main_process": True}
"""An `Accelerator` steps its schedulers once for each process, so one gives the same curve."""


def loaded(tree: Tree, name: Any) -> Any:
    """Return a key's value. If it is imported from a file, read that file now."""
    if isinstance(value := tree[name], Lazy):
        tree[name] = Unknown("it is imported in a cycle")
        tree[name] = value.load()
    return tree[name]


def attribute_of(state: ScriptState, owner: Any, name: str, line: int) -> Any:
    """Return an attribute. A mapping's keys are its attributes too, as in OmegaConf."""
    if name == "param_groups":
        return state.groups.setdefault(identity(owner), ParameterGroups(owner))
    if isinstance(owner, Imported):
        full = f"{owner.name}.{name}"[-200:]
        return _CONSTANTS.get(full) or Imported(full)
    if name == "__dict__" and isinstance(owner, Instance):
        return owner
    if has_key(owner, name):
        return loaded(owner, name)
    if name in _ON_ONE_PROCESS and is_plain_accelerator(owner):
        return _ON_ONE_PROCESS[name]
    if name == "last_epoch" and getattr(owner, "is_lrplans", False) and not state.loops:
        return 0  # A resume is exact, so a fresh run has the same curve.
    return _unknown_attribute(state, owner, name, line)


def _unknown_attribute(state: ScriptState, owner: Any, name: str, line: int) -> Unknown:
    if name in ("weight", "bias"):
        return Tensors(unfollowed(state.place(line)).cause)
    if LEAVES_ITS_OBJECT.fullmatch(name):
        return unfollowed(state.place(line))
    if isinstance(owner, Tree) and not (isinstance(owner, PythonCall) or hasattr(dict, name)):
        return replace(owner.gap or unfollowed(state.place(line)))
    return _part(state, owner, name, line)


def _part(state: ScriptState, owner: Any, name: str, line: int) -> Unknown:
    """Return an attribute or an item that is not known, through which its owner can change."""
    if isinstance(owner, Alias) and owner.through:
        return unfollowed(state.place(line), *owner.held, through=owner.through)
    return unfollowed(state.place(line), owner, through=name)


def item_at(state: ScriptState, owner: Any, key: Any, line: int) -> Any:
    """Return an item of a value."""
    if isinstance(owner, ParameterGroups) and isinstance(key, int):
        return owner.group(key)
    if is_whole_list(owner) and isinstance(key, int) and -len(owner) <= key < len(owner):
        return owner[key]
    if isinstance(key, (int, float, str)) and has_key(owner, key):
        return loaded(owner, key)
    if isinstance(owner, ParameterGroup) and key == "lr":
        return Unknown("it is read from the optimizer")
    if isinstance(owner, ParameterGroup) and isinstance(key, str):
        return state.pinned(key, Unknown(f"the optimizer's groups hold {key}", key))
    if isinstance(owner, (list, Tree)) and not isinstance(owner, PythonCall):
        items = owner if isinstance(owner, list) else owner.values()
        kind = Varying if isinstance(key, (Arithmetic, Varying)) else Alias
        return kind(unfollowed(state.place(line)).cause, held=tuple(items))
    return _part(state, owner, "[]", line)


def has_key(owner: Any, key: Any) -> bool:
    """Return whether a key can be read. An unknown class may not keep what it was given."""
    return isinstance(owner, Tree) and key in owner and getattr(owner, "is_known", True)


def is_plain_accelerator(value: Any) -> bool:
    """Return whether a value is an `Accelerator` that lets every call of `step` through."""
    if not (isinstance(value, PythonCall) and value.target == "accelerate.Accelerator"):
        return False
    has_plugin = any(key.endswith("_plugin") and value[key] is not None for key in value)
    accumulates = value.get("gradient_accumulation_steps", 1) != 1
    return not (has_plugin or accumulates or value.gap or value.args)
