"""The values of Python's expressions."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from lrplan.configs._python import _operators as operators
from lrplan.configs._python._access import attribute_of, item_at, loaded
from lrplan.configs._python._escapes import escape, named_in, note_escape
from lrplan.configs._python._state import Escape, ScriptState, Slot
from lrplan.configs._python._values import (
    MISSING,
    Alias,
    Arithmetic,
    Class,
    Computed,
    Enumerated,
    Function,
    Imported,
    Instance,
    ParameterGroup,
    ParameterGroups,
    PythonCall,
    Range,
    Rest,
    Scope,
    Tensors,
    either,
    formula,
    is_whole_list,
    unfollowed,
)
from lrplan.configs._tree import MAX_DEPTH, Tree, Unknown

_LONGEST_LISTED = 2000
"""A longer `range` is not written out."""
_BUILDS_A_VALUE = (ast.BinOp, ast.JoinedStr, ast.Call)
_ONLY_COMPUTE = {
    *("vars", "getattr", "isinstance", "globals", "str", "int", "float", "len", "any", "all"),
    *("items", "keys", "values", "startswith", "endswith", "range", "zip", "enumerate"),
}
"""A comprehension that calls nothing else cannot change what it names."""


class Expressions(ABC):
    """Evaluates expressions. What calls and `lambda` mean is left to a subclass."""

    def __init__(self, state: ScriptState) -> None:
        self.state = state
        self.depth = 0
        self.bound: list[Slot] = []
        """The slots that `bind` has changed."""

    @abstractmethod
    def call(self, node: ast.Call, scope: Scope) -> Any:
        """Return the result of a call."""

    @abstractmethod
    def apply(self, function: Any, args: list[Any], keywords: Tree, line: int, scope: Scope) -> Any:
        """Call a value."""

    def value(self, node: ast.expr, scope: Scope) -> Any:
        """Return an expression's value."""
        self.state.budget.spend(2)
        if self.depth > MAX_DEPTH:
            return Unknown(f"it is nested over the limit of {MAX_DEPTH} levels")
        self.depth += 1
        value = self._value(node, scope)
        self.depth -= 1
        if isinstance(value, (list, str)) and isinstance(node, _BUILDS_A_VALUE):
            self.state.budget.spend(len(value) // 4)
        return value

    def _value(self, node: ast.expr, scope: Scope) -> Any:
        match node:
            case ast.Name(name):
                holder = scope.holder(name)
                return loaded(holder, name) if holder else Imported(name)
            case ast.Attribute(owner, name):
                return self.attribute(self.value(owner, scope), name, node.lineno)
            case ast.Constant(int() as value) if abs(value) >= 10**300:
                return Unknown("it is too large")
            case ast.Constant(int() | float() | str() | None as value):
                return value
            case ast.Subscript(owner, index):
                return self._item(self.value(owner, scope), index, scope)
            case ast.Call():
                return self.call(node, scope)
            case ast.Set([ast.Set([inner])]):  # MMEngine's {{_base_.name}}
                return self.value(inner, scope)
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return self.items(items, scope)
            case ast.Dict(keys, values):
                names = [MISSING if key is None else self.value(key, scope) for key in keys]
                return self.mapping(zip(names, values, strict=True), scope, may_repeat=True)
        return self._operation(node, scope)

    def _operation(self, node: ast.expr, scope: Scope) -> Any:
        match node:
            case ast.BinOp(left, operator, right):
                a = self.value(left, scope)
                b = self.value(right, scope)
                return self.binary(type(operator), a, b, node.lineno)
            case ast.UnaryOp(ast.Not(), operand):
                return operators.negated(self.value(operand, scope))
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                kind = ast.Sub if isinstance(sign, ast.USub) else ast.Add
                return operators.binary(kind, 0, self.value(operand, scope))
            case ast.BoolOp(operator, operands):
                evaluated = self._operands(operands, scope)
                return self._joined(evaluated, isinstance(operator, ast.Or), node.lineno)
            case ast.Compare(left, kinds, others):
                sides = [self.value(side, scope) for side in (left, *others)]
                tests = map(operators.compare, map(type, kinds), sides, sides[1:])
                return self._joined(tests, False, node.lineno)
            case ast.IfExp(test, yes, no):
                return self._conditional(test, yes, no, scope)
            case ast.NamedExpr(target, written):
                self.bind(target, value := self.value(written, scope), scope)
                return value
            case ast.JoinedStr(parts):
                return self._text(parts, scope)
            case ast.Lambda():
                return self.function("lambda", node, scope)
            case ast.ListComp(item, loops) | ast.GeneratorExp(item, loops):
                passes = self._comprehension(loops, Scope(scope, scope.path), item)
                if isinstance(passes, list):
                    return passes
        return self._skip(node, scope)

    def unread(self, line: int, *held: Any, through: str = "") -> Unknown:
        """Return the result of code that is not followed, which may be a part of `held`."""
        return unfollowed(self.state.place(line), *held, through=through)

    def computed(self, line: int, *held: Any) -> Unknown:
        """Return an unknown value that the file computes from the `held` values."""
        return Computed(self.unread(line).cause, held=held)

    def _skip(self, node: ast.expr, scope: Scope) -> Unknown:
        """Pass over an expression that is not followed, such as a comprehension over data."""
        result = self.computed(node.lineno, *named_in(self.state, node, scope))
        callees = [each.func for each in ast.walk(node) if isinstance(each, ast.Call)]
        called = {getattr(each, "attr", None) or getattr(each, "id", "") for each in callees}
        if called - _ONLY_COMPUTE - {"parameters", "named_parameters"}:
            place = self.state.place(node.lineno)
            escape(self.state, result, f"an expression at {place}, which is not followed, uses it")
        match node:
            case ast.ListComp(ast.Name(), [loop]) | ast.GeneratorExp(ast.Name(), [loop]):
                with self.state.apart():
                    if isinstance(self.value(loop.iter, scope), Tensors):
                        return Tensors(result.cause)
        return result

    def _perhaps(self, evaluate: Callable[[], Any], line: int) -> Any:
        """Evaluate what Python may skip. Whatever it changes is unknown afterwards."""
        unknown = Unknown(f"the condition at {self.state.place(line)} cannot be decided")
        with self.state.trial() as changed, self.state.under(unknown):
            value = evaluate()
        for container, key, after in changed.values():
            self.state.blur(container, key, unknown.cause, after)
        return value

    def _operands(self, nodes: list[ast.expr], scope: Scope) -> Iterator[Any]:
        is_certain = True
        for node in nodes:
            evaluate = partial(self.value, node, scope)
            value = evaluate() if is_certain else self._perhaps(evaluate, node.lineno)
            is_certain = is_certain and isinstance(operators.truth(value), bool)
            yield value

    def _joined(self, values: Iterator[Any], is_or: bool, line: int) -> Any:
        """Apply `or` or `and`, evaluating no more operands than Python would."""
        undecided: list[Any] = []
        for value in values:
            decided = operators.truth(value)
            if decided is is_or:
                break
            undecided += [] if isinstance(decided, bool) else [value]
        if not undecided or (len(undecided) == 1 and undecided[0] is value):
            return value
        if isinstance(value, bool) and value is is_or:
            return value  # As a condition, the result does not depend on the others.
        operands = undecided if undecided[-1] is value else [*undecided, value]
        if all(isinstance(operand, (Arithmetic, int, float)) for operand in operands):
            return formula(f" {'or' if is_or else 'and'} ".join(["{}"] * len(operands)), *operands)
        return self.unread(line, *operands)

    def binary(self, kind: type, a: Any, b: Any, line: int) -> Any:
        """Apply an operator. A product with a call's result is kept, as it may scale a schedule."""
        if kind is ast.Mult and any(isinstance(x, PythonCall) and x.is_lrplans for x in (a, b)):
            self.state.events.append(product := PythonCall("*", [a, b], self.state.site(line)))
            return product
        return operators.binary(kind, a, b)

    def attribute(self, owner: Any, name: str, line: int) -> Any:
        """Return an attribute. A method of an object is bound to it."""
        value = attribute_of(self.state, owner, name, line)
        is_method = isinstance(value, Function) and isinstance(owner, Instance)
        return self._bound(value, owner, line) if is_method and not value.bound else value

    def _bound(self, function: Function, owner: Instance, line: int) -> Any:
        """Return a method with its object, or the value of a property."""
        written = getattr(function.node, "decorator_list", ())
        decorators = [getattr(each, "id", "") for each in written]
        method = function if "staticmethod" in decorators else replace(function, bound=(owner,))
        is_property = "property" in decorators or "cached_property" in decorators
        return self.apply(method, [], Tree(), line, function.scope) if is_property else method

    def _item(self, owner: Any, index: ast.expr, scope: Scope) -> Any:
        if not isinstance(index, ast.Slice):
            return item_at(self.state, owner, self.value(index, scope), index.lineno)
        bounds: list[Any] = [
            part and self.value(part, scope) for part in (index.lower, index.upper)
        ]
        is_plain = not index.step and all(isinstance(at, (int, type(None))) for at in bounds)
        if is_plain and (isinstance(owner, str) or is_whole_list(owner)):
            self.state.budget.spend(len(owner) // 4)
            return owner[slice(*bounds)]
        return [] if owner == Imported("sys.argv") else self.computed(index.lineno, owner)

    def items(self, nodes: list[ast.expr], scope: Scope) -> list[Any]:
        """Return a list's items, or a call's positional arguments."""
        items: list[Any] = []
        for node in nodes:
            if not isinstance(node, ast.Starred):
                items.append(self.value(node, scope))
            elif (more := self.listed(starred := self.value(node.value, scope))) is None:
                items.append(Rest(self.unread(node.lineno).cause, held=(starred,)))
            else:
                items += more
        return items

    def mapping(
        self, pairs: Iterator[tuple[Any, ast.expr]], scope: Scope, *, may_repeat: bool
    ) -> Tree:
        """Return a dict's keys, or a call's keywords. The key `MISSING` stands for `**`."""
        tree = Tree()
        for key, node in pairs:
            value = self.value(node, scope)
            if key is MISSING:
                self.copy_keys(value, tree, node.lineno, may_repeat=may_repeat)
            elif isinstance(key, (int, float, str)):
                self.state.put(tree, key, value, node.lineno, scope.path)
            else:
                tree.gap = Unknown(f"a key at {self.state.place(node.lineno)} cannot be read")
                escape(self.state, value, tree.gap.cause)
        return tree

    def copy_keys(self, source: Any, tree: Tree, line: int, *, may_repeat: bool = True) -> None:
        """Add the keys of one mapping to a new one. Unknown keys may replace those that it has."""
        if not isinstance(source, Tree) or isinstance(source, PythonCall):
            source = Tree()
            source.gap = Unknown(f"it may be among the options that {self.state.place(line)} adds")
        self.state.budget.spend(len(source))
        if source.gap and may_repeat:
            tree.update({key: Alias(source.gap.cause, held=(tree[key],)) for key in tree})
        for key, value in source.items():
            self.state.put(tree, key, value, source.lines.get(key), source.files.get(key))
        tree.gap = tree.gap or source.gap

    def listed(self, value: Any) -> list[Any] | None:
        """Write out what a loop over a value would see, if that is known and short."""
        items = None
        if is_whole_list(value) or (type(value) is Tree and not value.gap):
            items = list(value)
        elif isinstance(value, ParameterGroups):
            items = [value.group(0)]
        elif isinstance(value, Enumerated) and isinstance(value.start, int):
            if (inner := self.listed(value.items)) is not None:
                items = [[i, item] for i, item in enumerate(inner, value.start)]
        elif isinstance(value, Range):
            numbers = value.start, value.stop, value.step
            if all(isinstance(n, int) for n in numbers) and value.step:
                items = list(range(*numbers)[: _LONGEST_LISTED + 1])
                items = items if len(items) <= _LONGEST_LISTED else None
        self.state.budget.spend(len(items or ()))
        return items

    def _comprehension(self, loops: list[ast.comprehension], scope: Scope, item: ast.expr) -> Any:
        if not loops:
            return [self.value(item, scope)]
        results: list[Any] = []
        values = self.listed(self.value(loops[0].iter, scope))
        for value in values or ():
            self.bind(loops[0].target, value, scope)
            tests = [operators.truth(self.value(test, scope)) for test in loops[0].ifs]
            if not all(isinstance(test, bool) for test in tests):
                return None
            if (inner := self._comprehension(loops[1:], scope, item) if all(tests) else []) is None:
                return None
            results += inner
        return None if values is None else results

    def _conditional(self, test: ast.expr, yes: ast.expr, no: ast.expr, scope: Scope) -> Any:
        decided = operators.truth(self.value(test, scope))
        if isinstance(decided, bool):
            return self.value(yes if decided else no, scope)
        values = [
            self._perhaps(partial(self.value, node, scope), test.lineno) for node in (yes, no)
        ]
        return either(decided, values[0], values[1], self.state.place(test.lineno))

    def _text(self, parts: list[ast.expr], scope: Scope) -> Any:
        nodes = (part.value if isinstance(part, ast.FormattedValue) else part for part in parts)
        values = [self.value(node, scope) for node in nodes]
        for part, value in zip(parts, values, strict=True):
            if getattr(part, "format_spec", None) or not isinstance(value, (int, float, str)):
                return Unknown(self.unread(part.lineno).cause, getattr(value, "variable", ""))
            self.state.budget.spend(len(str(value)) // 4)
        return "".join(map(str, values))

    def function(self, name: str, node: ast.FunctionDef | ast.Lambda, scope: Scope) -> Function:
        """Define a function. Its defaults are evaluated now, as in Python."""
        args = node.args
        positional = [*args.posonlyargs, *args.args]
        pairs = [
            *zip(reversed(positional), reversed(args.defaults), strict=False),
            *zip(args.kwonlyargs, args.kw_defaults, strict=True),
        ]
        return Function(name, node, scope, {a.arg: self.value(d, scope) for a, d in pairs if d})

    def bind(self, target: ast.expr, value: Any, scope: Scope) -> None:
        """Assign to a name, an attribute, an item, or several of these."""
        line = target.lineno
        if isinstance(target, (ast.Tuple, ast.List)):
            fits = is_whole_list(value) and len(value) == len(target.elts)
            for i, part in enumerate(target.elts):
                self.bind(part, value[i] if fits else self.unread(line, value), scope)
        elif isinstance(target, ast.Starred):
            self.bind(target.value, self.unread(line, value), scope)
        else:
            self.set(*self.slot(target, scope), value, line, scope)

    def set(self, owner: Any, key: Any, value: Any, line: int, scope: Scope) -> None:
        """Assign to a key or an attribute. If its owner is not followed, both escape."""
        state = self.state
        place = state.place(line)
        is_key = isinstance(key, (int, float, str))
        if isinstance(owner, ParameterGroup) and isinstance(owner.optimizer, Alias):
            escape(state, replace(owner.optimizer), f"{place} may change it under another name")
        if isinstance(owner, PythonCall) and owner.is_known and is_key:
            state.assign(owner, key, value, line, scope.path)
            state.events.append(Escape(owner, f"{place} sets its {key}", f"={key}"))
            note_escape(state, value, f"{place} stores it in an object that is not followed")
        elif isinstance(owner, Tree) and not isinstance(owner, PythonCall) and is_key:
            state.assign(owner, key, value, line, scope.path)
            self.bound.append((id(owner), key))
            for instance in owner.instances if isinstance(owner, Class) else ():
                self.state.blur(instance, key, f"{place} changes it in its class", value)
        elif isinstance(owner, Imported):
            state.events.append(Escape(owner, f"{place} sets its {key}", f"={key}"))
            escape(state, value, f"{place} stores it in an object that is not followed")
        else:
            escape(state, value, f"{place} stores it in an object that is not followed")
            escape(state, owner, f"{place} changes it, in a way that is not followed")

    def slot(self, target: ast.expr, scope: Scope) -> tuple[Any, Any]:
        """Return the container and the key that an assignment changes."""
        match target:
            case ast.Name(name) if name in scope.outer and scope.parent:
                return scope.parent.holder(name) or scope.parent, name
            case ast.Name(name):
                return scope, name
            case ast.Attribute(owner, name):
                return self.value(owner, scope), name
            case ast.Subscript(owner, index):
                return self.value(owner, scope), self.value(index, scope)
        return None, None
