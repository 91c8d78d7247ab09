"""What `def` and `class` define."""

from __future__ import annotations

import ast
import re
from dataclasses import replace
from typing import Any

from lrplan.configs._python import _operators as operators
from lrplan.configs._python._calls import Calls
from lrplan.configs._python._values import (
    Class,
    Function,
    Imported,
    PythonCall,
    Scope,
)
from lrplan.configs._tree import Tree, Unknown

_KEEPS_ITS_FUNCTION = re.compile(
    r"(torch|jax|functools|hydra|tensorflow|megengine|abc|typing)\..*|jax\.jit"
    r"|staticmethod|classmethod|property"
)
"""The decorators after which a function still does what its statements say."""
_PLAIN_BASES = ("object", "ABC", "NamedTuple", "BaseModel")


def define_function(reader: Calls, node: ast.FunctionDef, scope: Scope) -> Any:
    """Return a function, or an unknown value if a decorator may change what it does."""
    function = reader.function(node.name, node, scope)
    for written in node.decorator_list:
        while isinstance(written, ast.Call):  # As in `torch.no_grad()` or `partial(jax.jit)`.
            name = getattr(written.func, "attr", None) or getattr(written.func, "id", "")
            is_partial = name == "partial" and written.args
            written = written.args[0] if is_partial else written.func
        decorator = reader.value(written, scope)
        if not (isinstance(decorator, Imported) and _KEEPS_ITS_FUNCTION.fullmatch(decorator.name)):
            return reader.unread(node.lineno, function)
    return function


def define_class(reader: Calls, node: ast.ClassDef, scope: Scope) -> Class:
    """Return a class, with the attributes of its bases and the defaults of its fields."""
    cls = Class(node.name)
    inner = Scope(scope, scope.path)
    for base in (reader.value(written, scope) for written in reversed(node.bases)):
        if isinstance(base, Class):
            reader.copy_keys(base, cls, node.lineno)
            cls.foreign = base.foreign or cls.foreign
            cls.fields = [*base.fields]
        elif (name := operators.name_of(base)).rpartition(".")[2] not in _PLAIN_BASES:
            cls.foreign = name or "?"
    with reader.state.inside(scope.path):
        reader.body(node.body, inner)
    reader.state.keep(inner)
    for statement in node.body:
        if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name):
            cls.fields += [statement.target.id] if statement.target.id not in cls.fields else []
    for name, value in inner.items():
        if isinstance(value, PythonCall) and value.name in ("field", "Field"):
            make = value.get("default_factory")
            default = value.get("default", Unknown("its field has no default", name))
            inner[name] = reader.apply(make, [], Tree(), node.lineno, scope) if make else default
        elif isinstance(value, Function):  # A method does not see the class's other names.
            inner[name] = replace(value, scope=scope)
    reader.copy_keys(inner, cls, node.lineno)
    return cls
