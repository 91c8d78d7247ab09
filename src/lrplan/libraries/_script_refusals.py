"""Refusals of Python files, each with a way out that suits the file's framework."""

from __future__ import annotations

import ast
import re

from lrplan.configs import PythonCall, Script, Tree, UnrecognisedError, describe_rate_keys
from lrplan.libraries import kit

_BUILDS_TRAINING = re.compile(
    r"(.*\.)?(\w*Trainer|SGD|Adam\w*|RMSprop|\w+LR|get_\w*schedule\w*)|.*\boptim(izers?)?\.(\w+\.)?[A-Z]\w*"
    r"|optax\.\w+"
)


def way_forward(script: Script) -> str:
    """Return the advice for a script that cannot be read."""
    modules = [alias.name for node in script.written(ast.Import) for alias in node.names]
    modules += [node.module or "" for node in script.written(ast.ImportFrom) if not node.level]
    modules += [call.target for call in script.events(PythonCall) if "." in call.target]
    packages = {module.removeprefix("lrplan.adapters.").partition(".")[0] for module in modules}
    return kit.TRACE_IT if kit.is_on_torch(" ".join(packages)) else kit.IDENTIFY_IT


def missing_file_in(script: Script) -> kit.UnreadableError | None:
    """If a config builds on a file that is missing, return the refusal that says so."""
    if not (missing := script.missing_file):
        return None
    advice = "Read the config where it lies in its project, with the files that it builds on."
    return kit.UnreadableError(f"The schedule cannot be read: {missing.cause}. {advice}")


def no_schedule_in(script: Script) -> kit.ScheduleError:
    """Return the refusal of a script without a schedule, which lists its keys about the rate.

    The error's kind is "unreadable" if the script builds an optimizer, a scheduler or a trainer.
    """
    is_config = not (script.state.acts or script.written(ast.FunctionDef))
    if is_config and (error := missing_file_in(script)):
        return error
    keys = Tree()
    for tree in (script.variables, script.state.arguments, *script.events(PythonCall)):
        for key, value in tree.items():
            if isinstance(key, str) and key not in keys and key not in tree.files:
                is_plain = tree is script.variables or isinstance(value, (int, float, str))
                keys.put(key, value if is_plain else None, tree.lines.get(key))
    called = [call.cls.foreign if call.cls else call.target for call in script.events(PythonCall)]
    called += [_dotted(node.func) for node in script.written(ast.Call)]
    trains = any(map(_BUILDS_TRAINING.fullmatch, called))
    kind = kit.UnreadableError if trains else UnrecognisedError
    lost = f" Note that {script.missing_file.cause}." if script.missing_file else ""
    return kind(
        "No schedule found. The script calls no scheduler that lrplan knows, and sets no rate that "
        f"can be followed.{describe_rate_keys(keys)}{lost} {way_forward(script)}"
    )


def _dotted(node: ast.expr) -> str:
    """Return the last three names of a callee, such as `torch.optim.SGD`."""
    names: list[str] = []
    while isinstance(node, ast.Attribute) and len(names) < 2:
        names.insert(0, node.attr)
        node = node.value
    return ".".join([getattr(node, "id", "_"), *names])
