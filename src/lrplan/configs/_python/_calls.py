"""What a call returns. The file's own functions are followed, and other calls are recorded."""

from __future__ import annotations

import ast
import builtins
from abc import abstractmethod
from typing import Any

from lrplan.configs._python._escapes import (
    LEAVES_ITS_OBJECT,
    ONLY_READS,
    escape,
    note_escape,
)
from lrplan.configs._python._expressions import Expressions
from lrplan.configs._python._library import apply_function, apply_method, copied
from lrplan.configs._python._operators import name_of
from lrplan.configs._python._state import ScriptState, StepCall
from lrplan.configs._python._values import (
    COUNT,
    MISSING,
    Alias,
    Class,
    Function,
    Imported,
    Instance,
    ParameterGroup,
    Partial,
    PythonCall,
    Scope,
    identity,
    is_whole_list,
)
from lrplan.configs._tree import MAX_WORK, Tree, Unknown

_DEEPEST_CALL = 12
_COPIED_LEVELS = 5
_BUILT_INS = frozenset(dir(builtins)) - {"exec", "eval", "delattr"}


class Calls(Expressions):
    """Evaluates calls. What a function's statements do is left to a subclass."""

    def __init__(self, state: ScriptState) -> None:
        super().__init__(state)
        self._stack: list[ast.AST] = []
        self.work: dict[ast.AST, int] = {}
        """What following each function has cost so far."""

    @abstractmethod
    def body(self, statements: list[ast.stmt], scope: Scope) -> Any:
        """Return what a function's statements return."""

    @abstractmethod
    def reads_file(self, name: str, args: list[Any], line: int, scope: Scope) -> Any:
        """Apply a function that reads another file. Return `MISSING` for any other."""

    def call(self, node: ast.Call, scope: Scope) -> Any:
        callee = node.func
        line = node.lineno
        owner = self.value(callee.value, scope) if isinstance(callee, ast.Attribute) else MISSING
        args = self.items(node.args, scope)
        pairs = ((each.arg or MISSING, each.value) for each in node.keywords)
        keywords = self.mapping(pairs, scope, may_repeat=False)
        if not is_whole_list(args):
            keywords.gap = self.unread(line)
            escape(self.state, args, keywords.gap.cause)
            args = []
        if not isinstance(callee, ast.Attribute):
            return self.apply(self.value(callee, scope), args, keywords, line, scope)
        name = callee.attr
        if isinstance(owner, Tree) and name in owner and not isinstance(owner, PythonCall):
            return self.apply(self.attribute(owner, name, line), args, keywords, line, scope)
        if name in ("step", "step_update"):
            return self._step(owner, name, [*args, *keywords.values()], line, scope)
        if (result := apply_method(self, owner, name, args, keywords, line)) is not MISSING:
            return result
        if isinstance(owner, Imported):
            self._use(owner, name, line)
            return self.apply(self.attribute(owner, name, line), args, keywords, line, scope)
        if isinstance(owner, PythonCall) and owner.is_lrplans:
            call = self._record(f"lrplan..{name}", args, keywords, line, owner)
            self._use(owner, name, line, call)
            return call
        self._use(owner, name, line, self._record(f".{name}", args, keywords, line, owner))
        is_view = name in ("get", "items", "values")
        return self.unread(line, owner) if is_view else self.unread(line)

    def _use(self, owner: Any, method: str, line: int, call: PythonCall | None = None) -> None:
        """Call a method that is not followed, which may change its object."""
        if not LEAVES_ITS_OBJECT.fullmatch(method):
            cause = f"{self.state.place(line)} calls its {method}(), which is not followed"
            escape(self.state, owner, cause, call)

    def apply(self, function: Any, args: list[Any], keywords: Tree, line: int, scope: Scope) -> Any:
        if isinstance(function, Partial):
            merged = Tree()
            if function.lazy:
                target = name_of(function.function) or self.unread(line)
                self.state.put(merged, "_target_", target, line, scope.path)
            for source in (function.keywords, keywords):
                self.copy_keys(source, merged, line)
            if function.lazy:
                return merged
            return self.apply(function.function, [*function.args, *args], merged, line, scope)
        if isinstance(function, Function):
            return self._follow(function, [*function.bound, *args], keywords, line)
        if isinstance(function, Class):
            return self._instance(function, args, keywords, line)
        if not isinstance(function, Imported):
            if getattr(function, "name", "") == "launcher" and len(args) == 1:  # MegEngine's.
                return args[0]
            if isinstance(function, PythonCall) and function.is_lrplans:
                return self._record("lrplan..__call__", args, keywords, line, function)
            self._use(function, "__call__", line, self._record("", args, keywords, line, function))
            return self.unread(line)
        first_argument = next(iter(scope.values()), None)
        if function.name == "super" and isinstance(first_argument, Instance):
            self._use(first_argument, "super", line)
        result = self.reads_file(function.name, args, line, scope)
        if result is MISSING:
            result = apply_function(self, function.name, args, keywords, line, scope)
        if result is MISSING:
            result = self._record(function.name, args, keywords, line)
            self._sample(result, line, scope)
        return result

    def _record(
        self, target: str, args: list[Any], keywords: Tree, line: int, on: Any = None
    ) -> PythonCall:
        """Record a call that is not followed, with its arguments as they are now. They escape."""
        state = self.state
        call = PythonCall(target, [], state.site(line), on)
        call.given = [*args, *keywords.values()]
        self.copy_keys(keywords, call, line)
        state.events.append(call)
        if ONLY_READS.fullmatch(target):
            call.args = args
            return call
        call.args = copied(state, args, _COPIED_LEVELS, keep=(PythonCall, ParameterGroup))
        for key, value in keywords.items():
            call[key] = copied(state, value, _COPIED_LEVELS - 1, keep=(PythonCall, ParameterGroup))
        callee = f"{call.name}()" if call.name else "a function"
        cause = f"{call.site.place} passes it to {callee}, which is not followed"
        for value in call.given:
            is_function = isinstance(value, (Function, Partial))
            if is_function and _is_scheduler(call):
                continue  # It is followed, in `_sample`.
            if call.is_known and not is_function:
                note_escape(state, value, cause, call)
            else:
                is_only_listed = target in _BUILT_INS and isinstance(value, list)
                escape(state, list(value) if is_only_listed else value, cause, call)
        return call

    def _step(self, owner: Any, method: str, args: list[Any], line: int, scope: Scope) -> Any:
        """Record `optimizer.step()`, `scaler.step(optimizer)` or `scheduler.step()`."""
        choices = owner.held if isinstance(owner, Alias) and not owner.through else [owner]
        if args and {name_of(each) for each in choices if each is not None} == {"GradScaler"}:
            return self._step(args[0], method, args[1:], line, scope)
        cause = f"{self.state.place(line)} steps an object that is not followed, and may change it"
        escape(self.state, list(args), cause)
        if isinstance(owner, Alias):
            escape(self.state, Alias("", held=owner.held, through=owner.through), cause)
        groups = self.state.groups.get(identity(owner))
        rate = groups.group(0).get("lr", MISSING) if groups else MISSING
        self.state.events.append(StepCall(owner, method, args, self.state.site(line), rate))
        self._sample(owner, line, scope)
        return self.unread(line)

    def _sample(self, holder: Any, line: int, scope: Scope) -> None:
        """Record what the function of a `LambdaLR` returns now, as its variables may change."""
        for value in holder.given if _is_scheduler(holder) else ():
            for part in value if isinstance(value, list) else ():
                self._sample(part, line, scope)
            if isinstance(value, (Function, Partial)):
                with self.state.trial() as changed:
                    result = self.apply(value, [COUNT], Tree(), line, scope)
                holder.samples.append(Unknown("its function keeps a state") if changed else result)

    def _follow(self, function: Function, args: list[Any], keywords: Tree, line: int) -> Any:
        node = function.node
        spec = node.args
        is_deep = node in self._stack or len(self._stack) >= _DEEPEST_CALL
        if is_deep or self.work.get(node, 0) > MAX_WORK // 20 or _is_generator(node):
            cause = f"{self.state.place(line)} calls {function.name}(), which is not followed"
            escape(self.state, [function, *args, *keywords.values()], cause)
            return self.computed(line)
        left = self.state.budget.left
        names = [arg.arg for arg in (*spec.posonlyargs, *spec.args)]
        named = [*names, *(arg.arg for arg in spec.kwonlyargs)]
        self.state.budget.spend(10 + len(named))
        given = {**dict(zip(names, args, strict=False)), **keywords}
        scope = Scope(function.scope, function.scope.path)
        for name in named:
            value = given.get(name, keywords.gap or function.defaults.get(name, MISSING))
            if value is MISSING:
                unknown = Unknown(f"the caller of {function.name} gives it")
                self.state.assign(scope, name, unknown, node.lineno, scope.path)
            else:
                scope[name] = value
        if spec.vararg:
            scope[spec.vararg.arg] = args[len(names) :]
        if spec.kwarg:
            self.copy_keys(keywords, rest := Tree(), node.lineno)
            scope[spec.kwarg.arg] = rest
            for name in named:
                rest.pop(name, None)
        self._stack.append(node)
        with self.state.inside(scope.path):
            if isinstance(node, ast.Lambda):
                result = self.value(node.body, scope)
            else:
                result = self.body(node.body, scope)
        self.state.keep(scope)
        self._stack.pop()
        self.work[node] = self.work.get(node, 0) + left - self.state.budget.left
        return result

    def _instance(self, cls: Class, args: list[Any], keywords: Tree, line: int) -> Any:
        """Make an object. One that builds on a class which is not read is recorded as a call."""
        methods = [value for value in cls.values() if isinstance(value, (Function, Alias))]
        initializer: Any = cls.get("__init__")
        if cls.foreign and methods:
            is_followed = isinstance(initializer, Function) and cls.foreign.startswith("torch.")
            given = ([], Tree()) if is_followed else (args, keywords)
            call = self._record(cls.name, *given, line)
            call.cls = cls
            if is_followed:  # A model or a data set may only read the settings that it is given.
                self._follow(initializer, [call, *args], keywords, line)
            escape(self.state, methods, f"a method of {cls.name}, which is not followed, uses it")
            return call
        self.copy_keys(cls, instance := Instance(), line)
        cls.instances.append(instance)
        if isinstance(initializer, Function):
            self._follow(initializer, [instance, *args], keywords, line)
            return instance
        for name, value in zip(cls.fields, args, strict=False):
            instance[name] = value
        self.copy_keys(keywords, instance, line)
        if cls.foreign:
            return self._record(cls.foreign, args, instance, line)
        if isinstance(instance.get("__post_init__"), Function):
            self._follow(instance["__post_init__"], [instance], Tree(), line)
        return instance


def _is_scheduler(value: Any) -> bool:
    return isinstance(value, PythonCall) and value.is_known and value.name.endswith("LR")


def _is_generator(function: ast.AST) -> bool:
    """Return whether a function yields. For speed, only the value of each statement is checked."""
    nodes = [function]
    for node in nodes:
        if isinstance(getattr(node, "value", None), (ast.Yield, ast.YieldFrom)):
            return True
        for block in ("body", "orelse", "handlers", "finalbody", "cases"):
            nodes += [] if isinstance(node, ast.Lambda) else getattr(node, block, [])
    return False
