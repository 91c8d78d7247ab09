"""The few functions and methods of Python and its libraries that configs rely on."""

from __future__ import annotations

import copy
import re
from typing import Any

from lrplan.configs._python import _operators as operators
from lrplan.configs._python._access import is_plain_accelerator
from lrplan.configs._python._escapes import escape, forget, note_escape
from lrplan.configs._python._expressions import Expressions
from lrplan.configs._python._state import ITEMS, Escape, Measured, ScriptState
from lrplan.configs._python._values import (
    MISSING,
    Class,
    Enumerated,
    Function,
    Imported,
    Instance,
    ParameterGroup,
    Partial,
    PythonCall,
    Range,
    Scope,
    Tensors,
    is_whole_list,
    same,
)
from lrplan.configs._tree import MAX_DEPTH, Tree, Unknown, option_name

_NUMERIC_MODULES = ("", "math", "numpy", "torch", "jax.numpy", "bisect")
_MAKE_MAPPINGS = (
    *("dict", "OrderedDict", "DictConfig", "ConfigDict", "EasyDict", "AttrDict"),
    *("Namespace", "SimpleNamespace"),
)
_PASS_THROUGH = re.compile(
    r"tqdm\.(.*\.)?tqdm|rich\.progress\.track|megengine\..*launcher|omegaconf\.ListConfig|addict\.Dict"
    r"|unsloth\..*train_on_responses_only"
)
_PART_OF_A_PARSER = re.compile(r"add_(argument_group|mutually_exclusive_group|subparsers|parser)")
_SWITCH_DEFAULTS = {"store_true": False, "store_false": True}
_REARRANGE = ("list", "tuple", "filter", "itertools.chain")


def apply_function(
    reader: Expressions, name: str, args: list[Any], keywords: Tree, line: int, scope: Scope
) -> Any:
    """Apply a function that is known by its full name. Return `MISSING` for any other."""
    module, _, last = name.rpartition(".")
    is_plain = module in _NUMERIC_MODULES and not keywords
    if is_plain and (result := operators.numeric(last, args)) is not None:
        return result
    if args and _PASS_THROUGH.fullmatch(name):
        return args[0]
    if (result := _of_surroundings(reader.state, name, args)) is not MISSING:
        return result
    if (result := _of_sequences(reader, name, args, keywords, line)) is not MISSING:
        return result
    if (result := _of_mappings(reader, name, args, keywords, line)) is not MISSING:
        return result
    match last, args:
        case (("LazyCall" | "partial"), [function, *rest]):
            return Partial(function, rest, keywords, lazy=last == "LazyCall")
        case "setattr", [owner, key, value]:
            return reader.set(owner, key, value, line, scope)
        case (("globals" | "locals" | "vars"), []):
            return scope.holder("__name__") if last == "globals" else scope
        case "print", _:
            return None
    return MISSING


def _of_surroundings(state: ScriptState, name: str, args: list[Any]) -> Any:
    """Apply a function that asks about the processes or the environment."""
    last = name.rpartition(".")[2]
    if _asks_world_size(last, args[0] if args else None):
        state.asked_world_size = True
        return state.pinned("world_size", 1)
    match last, args:
        case (("get" | "getenv"), [str() as key, default]) if name.startswith("os."):
            # The environment is not consulted, as in a shell script.
            return _change_of(state, "os.environ", "", f"={key}") or default
        case "get_rank", _:
            return 0
        case "load_dotenv", _:
            note_escape(state, Imported("os.environ"), "load_dotenv() may set it")
    return MISSING


def _of_sequences(
    reader: Expressions, name: str, args: list[Any], keywords: Tree, line: int
) -> Any:
    """Apply a function that makes or measures a sequence."""
    sources = args[1:] if name == "filter" else args
    if name in _REARRANGE and sources and all(isinstance(each, Tensors) for each in sources):
        return sources[0]
    match name.rpartition(".")[2], args:
        case (("range" | "trange"), [first, *rest]) if len(args) <= 3:
            return Range(*args) if rest else Range(0, first)
        case "enumerate", [items, *rest]:
            return Enumerated(items, rest[0] if rest else keywords.get("start", 0))
        case (("list" | "tuple"), [value]) if (items := reader.listed(value)) is not None:
            return items
        case "len", [value]:
            return _length(reader.state, value, reader.state.place(line))
    return MISSING


def _length(state: ScriptState, value: Any, place: str) -> Any:
    if isinstance(value, str) or is_whole_list(value):
        return len(value)
    state.events.append(Measured(value, place))
    if place in state.loader_places:
        return state.steps_per_epoch
    return Unknown(f"{place} takes a length that is not known to be the updates in an epoch")


def _of_mappings(reader: Expressions, name: str, args: list[Any], keywords: Tree, line: int) -> Any:
    """Apply a function that makes, copies or reads a mapping or an object."""
    state = reader.state
    last = name.rpartition(".")[2]
    if last in _MAKE_MAPPINGS or name.endswith("OmegaConf.create"):
        tree = Tree()
        for source in (*args[:1], keywords):
            reader.copy_keys(source, tree, line)
        return tree
    if last in ("deepcopy", "copy", "replace") and args and isinstance(args[0], PythonCall):
        note_escape(state, args[0], f"{state.place(line)} makes a copy that is not followed")
    match last, args:
        case (("deepcopy" | "copy"), [value]):
            return copied(state, value, MAX_DEPTH if last == "deepcopy" else 1)
        case (("vars" | "asdict"), [Tree() as value]):
            return value
        case "replace", [Tree() as value] if name == "dataclasses.replace":
            reader.copy_keys(keywords, changed := copied(state, value, 1), line)
            return changed
        case "getattr", [Tree() as owner, str() as key, *rest]:
            is_absent = key not in owner and not isinstance(owner, PythonCall) and not owner.gap
            return rest[0] if rest and is_absent else reader.attribute(owner, key, line)
    return MISSING


def _change_of(state: ScriptState, name: str, *marks: str) -> Unknown | None:
    """Return the first escape of an imported object whose `through` is one of some `marks`."""
    for each in state.events:
        match each:
            case Escape(Imported(found), cause, through) if found == name and through in marks:
                return Unknown(cause)
    return None


def _asks_world_size(function: str, first: Any) -> bool:
    in_environment = function in ("get", "getenv") and first == "WORLD_SIZE"
    return in_environment or function in ("get_world_size", "get_device_count_by_fork")


def copied(state: ScriptState, value: Any, levels: int, *, keep: tuple[type, ...] = ()) -> Any:
    """Copy some levels of lists and mappings, apart from those of the types to `keep`."""
    is_kept = isinstance(value, (Scope, Class, *keep))
    if is_kept or not levels or not isinstance(value, (list, Tree)):
        return value
    state.budget.spend(4 + len(value))
    if isinstance(value, list):
        return [copied(state, item, levels - 1, keep=keep) for item in value]
    tree = copy.copy(value)
    tree.lines, tree.files = dict(value.lines), dict(value.files)
    tree.update({key: copied(state, item, levels - 1, keep=keep) for key, item in value.items()})
    return tree


def apply_method(
    reader: Expressions, owner: Any, name: str, args: list[Any], keywords: Tree, line: int
) -> Any:
    """Apply a method of a list, a text, a mapping or a parser. Return `MISSING` for any other."""
    state = reader.state
    match owner, name, args:
        case _, "add_argument", [str(), *_]:
            _add_argument(state, args, keywords, line)
            return reader.unread(line, state.arguments)
        case PythonCall(), _, _ if _PART_OF_A_PARSER.fullmatch(name):
            return owner
        case _, "set_defaults", []:
            return _update(reader, state.arguments, keywords, line, 0)
        case _, ("parse_args" | "parse_known_args"), ([] | [None | []]) if (
            state.arguments and not any(keywords.values()) and not _is_other_class(owner)
        ):
            namespace = _parsed_arguments(state)
            return namespace if name == "parse_args" else [namespace, []]
        case _, ("parameters" | "named_parameters" | "requires_grad_"), _ if name not in (
            getattr(owner, "cls", None) or ()
        ):
            return Tensors(reader.unread(line).cause)
        case PythonCall(), ("prepare" | "prepare_optimizer" | "prepare_scheduler"), [_, *_] if (
            is_plain_accelerator(owner)
        ):
            owner.given += args
            return args if len(args) > 1 else args[0]
        case PythonCall(), "load_state", _:
            escape(state, list(owner.given), f"{state.place(line)} loads a state into it")
        case str(), ("lower" | "upper" | "strip"), []:
            return getattr(owner, name)()
        case list(), "append", [item]:
            return state.store(owner, ITEMS, [*owner, item])
        case list(), "extend", [list() as items]:
            return state.store(owner, ITEMS, [*owner, *items])
        case ((list() | Tree()), "copy", []):
            return copied(state, owner, 1)
    if type(owner) in (Tree, Instance, ParameterGroup):
        return _mapping_method(reader, owner, name, args, keywords, line)
    return MISSING


def _is_other_class(parser: Any) -> bool:
    """Return whether a parser is of a class that is not read, and may parse in its own way."""
    if not isinstance(parser, PythonCall) or parser.is_known:
        return False
    return parser.name[:1].isupper() and not parser.target.startswith("argparse.")


def _mapping_method(
    reader: Expressions, tree: Tree, name: str, args: list[Any], keywords: Tree, line: int
) -> Any:
    match name, args:
        case (("get" | "pop" | "setdefault"), [str() as key, *rest]):
            value = tree.get(key, tree.gap or (rest[0] if rest else None))
            if name != "get":
                reader.state.store(tree, key, MISSING if name == "pop" else value)
            return value
        case (("update" | "merge"), _):
            for source in (*args, keywords):
                _update(reader, tree, source, line, 0)
            return None
        case (("keys" | "values" | "items"), []) if not tree.gap:
            pairs = {"keys": tree, "values": tree.values(), "items": map(list, tree.items())}
            return list(pairs[name])
    return MISSING


def _update(reader: Expressions, tree: Tree, source: Any, line: int, depth: int) -> None:
    """Apply `update`. Under MMEngine's `read_base`, it merges nested mappings."""
    is_mapping = isinstance(source, Tree) and not isinstance(source, PythonCall)
    if not is_mapping or source.gap or depth > MAX_DEPTH:
        place = reader.state.place(line)
        forget(reader.state, tree, f"{place} may change it, in a way that is not followed")
        return
    for key, value in list(source.items()):
        both = type(value) is type(tree.get(key)) is Tree
        if reader.state.merges_updates and both and not value.get("_delete_"):
            _update(reader, tree[key], value, line, depth + 1)
        else:
            written_at = source.lines.get(key, line)
            reader.state.assign(tree, key, value, written_at, source.files.get(key))


def _add_argument(state: ScriptState, names: list[Any], options: Tree, line: int) -> None:
    """Record an argument's default, under the name that argparse gives it."""
    flags = [name for name in names if isinstance(name, str)]
    written = next((flag for flag in flags if flag.startswith("--")), flags[0])
    name = options.get("dest") or option_name(written)
    if not isinstance(name, str):
        return
    action = options.get("action")
    switch = _SWITCH_DEFAULTS.get(action) if isinstance(action, str) else None
    value = options.get("default", options.gap or state.arguments.get(name, switch))
    if not same(value, state.arguments.get(name, value)):
        value = Unknown(f"{state.place(line)} gives it a second default")
    if options.get("required") is True or not written.startswith("-"):
        value = Unknown("the command line gives it")
    given = [option_name(flag) for flag in flags]
    if flag := next((flag for flag in given if flag in state.flags), None):
        state.used.add(flag)
        value = state.flags[flag] if switch is None else not switch
        value = Unknown("the command gives it several words") if "nargs" in options else value
    value = _converted(value, options.get("type"), state.place(line))
    place = options.lines.get("default", line), options.files.get("default")
    state.assign(state.arguments, name, value, *place)


def _converted(value: Any, kind: Any, place: str) -> Any:
    """Convert a value that is text, as argparse does with a default too."""
    if isinstance(kind, Function) and isinstance(value, str):
        return Unknown(f"a function at {place} converts it")
    return value if operators.name_of(kind) == "str" else as_number(value)


def as_number(value: Any) -> Any:
    """Read text that is a number or a boolean as one, as a command's words are read."""
    if not isinstance(value, str):
        return value
    kind = "int" if re.fullmatch(r"-?\d+", value) else "float"
    number = operators.numeric(kind, [value[:100]])
    words = {"True": True, "False": False}
    return words.get(value, value) if isinstance(number, Unknown) else number


def _parsed_arguments(state: ScriptState) -> Instance:
    """Return what `parse_args` returns if the command line has only the user's settings."""
    namespace = Instance()
    namespace.gap = state.arguments.gap
    changed = _change_of(state, "sys", "=argv") or _change_of(state, "sys.argv", "")
    state.budget.spend(len(state.arguments))
    for name, value in state.arguments.items():
        value = state.pinned(name, changed or value)
        value = Unknown(value.cause, name) if isinstance(value, Unknown) else value
        place = state.arguments.lines.get(name), state.arguments.files.get(name)
        state.put(namespace, name, value, *place)
    return namespace
