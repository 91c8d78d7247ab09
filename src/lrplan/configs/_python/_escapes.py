"""The escape rule: code that is not followed may change whatever it can reach.

A mapping or a list that escapes becomes unknown. For any other object, such as an optimizer, an
`Escape` is recorded, and the reader of the schedule refuses if the curve depends on that object.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import Any

from lrplan.configs._python._state import ITEMS, Escape, ScriptState
from lrplan.configs._python._values import (
    Alias,
    Enumerated,
    Function,
    Imported,
    Lazy,
    ParameterGroup,
    ParameterGroups,
    Partial,
    PythonCall,
    Rest,
    Scope,
)
from lrplan.configs._tree import Tree, Unknown

ONLY_READS = re.compile(
    r"print|str|repr|len|type|id|isinstance|hasattr|format|pprint\.\w+|rich\.print"
    r"|(json|yaml|pickle)\.(safe_)?dumps?|(torch|megengine)\.save|omegaconf.*\.(to_\w+|save)"
    r"|logging\.\w+|wandb\.(init|log|config\.update)|mlflow\.log_\w+"
    r"|fire\.Fire|typer\.run|absl\.app\.run|jsonargparse\.CLI|tyro\.cli"
    r"|.*\.(debug|info|warning|error)"
    r"|\.(log|log_params|log_hyperparams|init_trackers|add_(scalars?|text|hparams)|print|save"
    r"|set_postfix|write|format|unscale_|_found_inf_per_device|clip_grad_norm_)"
)
"""The calls that leave their arguments alone. A leading dot stands for a method of any object."""
LEAVES_ITS_OBJECT = re.compile(
    r"zero_grad|clear_grad|state_dict|get_last_lr|get_lr|last_epoch|_step_count|_last_lr"
    r"|get|items|keys|values|index|count|format_help|print_help|error"
    r"|to_(dict|json_string|sanitized_dict)|main_process_first|get_process_log_level"
)
"""The methods and attributes through which an object cannot be changed."""
_CONSTANT = (int, float, str, type(None))
_CONFIG_PACKAGES = ("torchtitan.", "olmo_core.")
"""Their objects are configs, so a function that is handed one may change its keys."""


def escape(state: ScriptState, value: Any, cause: str, by: PythonCall | None = None) -> None:
    """Hand a value, and all that it holds, to code that is not followed."""
    if isinstance(value, _CONSTANT):
        return
    is_config = isinstance(value, PythonCall) and value.target.startswith(_CONFIG_PACKAGES)
    if is_config and by and by.receiver is None and by.name.islower():
        forget(state, value, cause)
    for each in note_escape(state, value, cause, by):
        if isinstance(each, Function):
            state.unread[each] = cause
            for name in _outer_names(state, each.node)[1]:
                if holder := each.scope.holder(name):
                    state.store(holder, name, Unknown(cause))
        elif isinstance(each, PythonCall):
            if each.name == "ArgumentParser":
                forget(state, state.arguments, cause)
        elif isinstance(each, (Tree, list)):
            forget(state, each, cause)


def note_escape(
    state: ScriptState, value: Any, cause: str, by: PythonCall | None = None
) -> list[Any]:
    """Record the escape of the objects that a value holds. Return all that it reaches."""
    reached: dict[tuple[int, str], Any] = {}
    queue = [(value, "")]
    for each, through in queue:
        if isinstance(each, _CONSTANT) or (id(each), through) in reached:
            continue
        state.budget.spend(1)
        reached[id(each), through] = each
        if isinstance(each, (PythonCall, Unknown, Imported)):
            state.events.append(Escape(each, cause, through, by))
        attribute = each.through if isinstance(each, Alias) else ""
        queue += [(inner, attribute) for inner in _held_by(state, each)]
    return list(reached.values())


def forget(state: ScriptState, container: Any, cause: str) -> None:
    """Make all the data in a mapping or a list unknown."""
    if isinstance(container, list):
        if not (len(container) == 1 and isinstance(container[0], Rest)):
            state.store(container, ITEMS, [Rest(cause, held=tuple(container))])
        return
    container.gap = Unknown(cause)
    for key in ["lr"] if isinstance(container, ParameterGroup) else list(container):
        if not isinstance(container.get(key), (Function, Imported, Lazy, Scope, Unknown)):
            state.store(container, key, Alias(cause, held=(container.get(key),)))


def _held_by(state: ScriptState, value: Any) -> list[Any]:
    match value:
        case PythonCall() | Imported():
            return []
        case Alias():
            return list(value.held)
        case ParameterGroup() | ParameterGroups():
            return [value.optimizer]
        case Function():
            return [*value.bound, *named_in(state, value.node, value.scope)]
        case Partial():
            return [value.function, *value.args, *value.keywords.values()]
        case Enumerated():
            return [value.items]
        case Tree():
            return list(value.values())
    return value if isinstance(value, list) else []


def named_in(state: ScriptState, node: ast.AST, scope: Scope) -> Iterator[Any]:
    """Yield the values outside a function or an expression that its code could change."""
    for name, key in _outer_names(state, node)[0]:
        value = (scope.holder(name) or scope).get(name)
        if key is None:
            yield value
        elif isinstance(value, Tree) and key in value and not isinstance(value, PythonCall):
            is_method = isinstance(value[key], Function) and not isinstance(value, Scope)
            yield value if is_method else value[key]
        elif not LEAVES_ITS_OBJECT.fullmatch(key) and not isinstance(value, Imported):
            yield Alias("", held=(value,), through=key)


def _outer_names(
    state: ScriptState, node: ast.AST
) -> tuple[list[tuple[str, str | None]], set[str]]:
    """Return the outer names that code reads, each with the key it takes, and those it assigns."""
    if node not in state.names_in:
        nodes = list(ast.walk(node))
        state.budget.spend(len(nodes) // 10)
        names = [each for each in nodes if isinstance(each, ast.Name)]
        declared = [each for each in nodes if isinstance(each, (ast.Global, ast.Nonlocal))]
        assigned = {name for each in declared for name in each.names}
        own = {each.id for each in names if isinstance(each.ctx, ast.Store)}
        own |= {each.arg for each in nodes if isinstance(each, ast.arg)}
        own -= assigned
        keys = dict(filter(None, map(_key_read_by, nodes)))
        read = [(each.id, keys.get(each)) for each in names if each.id not in own]
        state.names_in[node] = list(dict.fromkeys(read)), assigned
    return state.names_in[node]


def _key_read_by(node: ast.AST) -> tuple[ast.expr, str] | None:
    match node:
        case ast.Attribute(owner, key, ast.Load()):
            return owner, key
        case ast.Subscript(owner, ast.Constant(str() as key), ast.Load()):
            return owner, key
    return None
