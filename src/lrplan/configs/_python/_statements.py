"""What Python's statements do.

A branch that cannot be decided is read both ways. A loop over a `range` or over data is read once,
with a counter for its passes.
"""

from __future__ import annotations

import ast
from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from lrplan.configs._python import _operators as operators
from lrplan.configs._python._branches import join_steps, merged
from lrplan.configs._python._calls import Calls
from lrplan.configs._python._definitions import define_class, define_function
from lrplan.configs._python._escapes import escape
from lrplan.configs._python._repetition import Repetition, item_of, loop_over
from lrplan.configs._python._state import ITEMS, ScriptState, StepCall, Stop, Write, value_in
from lrplan.configs._python._values import (
    MISSING,
    Alias,
    Arithmetic,
    Enumerated,
    Instance,
    Lazy,
    PythonCall,
    Range,
    Scope,
    either,
)
from lrplan.configs._tree import Tree, Unknown, check_depth

_UNDECIDED = ast.Name("a condition that is not written", ast.Load())
_COMPOUND = (ast.If, ast.With, ast.Try, ast.ExceptHandler, ast.Match, ast.match_case)


class Exit(NamedTuple):
    """How a block was left early: by the kind of statement, and with the value that it returns."""

    by: type
    value: Any = None


class Statements(Calls):
    """Follows statements. Imports are left to a subclass."""

    def __init__(self, state: ScriptState) -> None:
        super().__init__(state)
        self._levels = 0
        self._repetition = Repetition(state)
        self._loops_outside = 0
        """How many loops were open when the current function was called."""
        self._other_results: list[Any] = []
        """What the current function returns under conditions that are not decided."""
        self._tries: list[int] = []
        """How many loops were open at each `try` around the current statement."""

    @abstractmethod
    def imports(self, node: ast.Import | ast.ImportFrom, scope: Scope) -> None:
        """Bind the names of an import."""

    def body(self, statements: list[ast.stmt], scope: Scope) -> Any:
        outer = self._other_results
        loops = self._loops_outside
        self._other_results = []
        self._loops_outside = len(self.state.loops)
        exit = self.block(statements, scope)
        self._loops_outside = loops
        result = exit.value if exit and exit.by is ast.Return else None
        for place, other in self._other_results:
            result = either(Unknown(""), other, result, place)
        self._other_results = outer
        return result

    def call(self, node: ast.Call, scope: Scope) -> Any:
        is_caught_outside = self._tries and self._tries[-1] < len(self.state.loops)
        if is_caught_outside and getattr(node.func, "id", "") == "next":
            with self.state.under(Unknown("the data may run out")):
                self._stop_all(node)
        return super().call(node, scope)

    def block(self, statements: Sequence[ast.stmt], scope: Scope) -> Exit | None:
        """Follow statements in order, until one leaves the block."""
        self._levels += 1
        check_depth(self._levels)
        exit = None
        rest = list(reversed(statements))
        while rest and not exit:
            self.state.budget.spend(2)
            statement = rest.pop()
            if isinstance(statement, ast.If):
                exit = self._if(statement, rest, scope)
            elif isinstance(statement, (ast.With, ast.Try, ast.Match, ast.Assert)):
                rest += reversed(self._opened(statement, scope))
            else:
                returns = len(self._other_results)
                exit = self._statement(statement, scope)
                is_outermost = len(self.state.loops) == self._loops_outside
                if is_outermost and len(self._other_results) > returns:  # A loop may have returned.
                    rest = [_undecided(statement, rest[::-1], [])]
        self._levels -= 1
        return exit

    def _if(self, node: ast.If, rest: list[ast.stmt], scope: Scope) -> Exit | None:
        """Follow an `if`. `rest` holds the later statements of its block, in reverse."""
        test = operators.truth(self.value(node.test, scope))
        if isinstance(test, bool):
            taken = node.body if test else node.orelse
            # A script may refuse its own defaults, and expect a flag that we have not got.
            rest += reversed([each for each in taken if not isinstance(each, ast.Raise)])
            return None
        branches = [node.body, node.orelse]
        if self._may_skip_the_rest(node):
            branches = [[*part, *reversed(rest)] for part in branches]
            rest.clear()
        outer = self._tries
        self._tries = [*outer, len(self.state.loops)] if node.test is _UNDECIDED else outer
        exit = self._branches(test, branches, scope, node.lineno)
        self._tries = outer
        return exit

    def _may_skip_the_rest(self, node: ast.AST) -> bool:
        self.state.budget.spend(1)
        if isinstance(node, ast.Return):
            return len(self.state.loops) == self._loops_outside
        if isinstance(node, _COMPOUND):
            return any(map(self._may_skip_the_rest, ast.iter_child_nodes(node)))
        return isinstance(node, ast.Continue)

    def _opened(
        self, node: ast.With | ast.Try | ast.Match | ast.Assert, scope: Scope
    ) -> list[ast.stmt]:
        """Return the statements that stand for a compound one. Its paths become branches."""
        if isinstance(node, ast.With):
            for item in node.items:
                value = self.value(item.context_expr, scope)
                if isinstance(value, Instance):
                    escape(self.state, value, f"{self.state.place(node.lineno)} enters a context")
                if item.optional_vars:
                    self.bind(item.optional_vars, value, scope)
            return node.body
        if isinstance(node, ast.Assert):
            failure = ast.copy_location(ast.Raise(None, None), node)
            return [ast.copy_location(ast.If(node.test, [], [failure]), node)]
        if isinstance(node, ast.Match):
            return [_undecided(node, case.body, []) for case in node.cases]
        path = [*node.body, *node.orelse]
        only_imports = all(isinstance(each, (ast.Import, ast.ImportFrom)) for each in node.body)
        for handler in [] if only_imports else node.handlers:
            is_interrupt = getattr(handler.type, "id", "") == "KeyboardInterrupt"
            if not (is_interrupt or isinstance(handler.body[-1], ast.Raise)):
                path = [_undecided(node, path, handler.body)]
        return [*path, *node.finalbody]

    def _statement(self, node: ast.stmt, scope: Scope) -> Exit | None:
        match node:
            case ast.Assign(targets, written):
                value = self.value(written, scope)
                for target in targets:
                    self._assign(target, value, scope)
            case ast.AnnAssign(target, _, ast.expr() as written):
                self._assign(target, self.value(written, scope), scope)
            case ast.AugAssign():
                self._augment(node, scope)
            case ast.Expr(written):
                return self._for_effect(written, scope)
            case ast.FunctionDef(name):
                function = define_function(self, node, scope)
                self.state.assign(scope, name, function, node.lineno, None)
            case ast.ClassDef(name):
                # Its bases may lead through many files, and most classes are never used.
                build = partial(define_class, self, node, scope)
                cls = Lazy(build) if node.bases else build()
                self.state.assign(scope, name, cls, node.lineno, None)
            case ast.Import() | ast.ImportFrom():
                self.imports(node, scope)
            case ast.Return() | ast.Break() | ast.Raise() | ast.Continue():
                return self._leave(node, scope)
            case ast.For() | ast.While():
                return self._any_loop(node, scope)
            case ast.Global(names) | ast.Nonlocal(names):
                scope.outer.update(names)
            case ast.Delete(targets):
                for target in targets:
                    self._delete(target, scope)
        return None

    def _for_effect(self, node: ast.expr, scope: Scope) -> Exit | None:
        result = self.value(node, scope)
        self.state.acts |= isinstance(result, (PythonCall, Unknown))
        if not (isinstance(result, PythonCall) and result.name in ("exit", "quit")):
            return None
        is_planned = all(isinstance(each, Arithmetic) for each in self.state.conditions)
        if is_planned or result.args in ([], [0], [None]):  # Any other exit reports a failure.
            self._stop_all(node)
        return Exit(ast.Raise) if self.state.conditions else None

    def _leave(self, node: ast.stmt, scope: Scope) -> Exit:
        """Leave a block, and record which loops end with it."""
        result = None
        match node:
            case ast.Return(written):
                result = written and self.value(written, scope)
                if depth := len(self.state.loops) - self._loops_outside:
                    self.state.events.append(Stop(self.state.site(node.lineno), depth))
            case ast.Break():
                self.state.events.append(Stop(self.state.site(node.lineno)))
            case ast.Raise(error):
                name = getattr(getattr(error, "func", error), "id", "")
                if self._tries or name in ("SystemExit", "KeyboardInterrupt"):
                    self._stop_all(node)  # Any other exception is a failure, and no end of a run.
        return Exit(type(node), result)

    def _stop_all(self, node: ast.stmt | ast.expr) -> None:
        if depth := len(self.state.loops):
            self.state.events.append(Stop(self.state.site(node.lineno), depth))

    def _delete(self, target: ast.expr, scope: Scope) -> None:
        owner, key = self.slot(target, scope)
        if isinstance(owner, Tree) and isinstance(key, (str, int)):
            self.state.store(owner, key, MISSING)
        else:
            self.set(owner, MISSING, None, target.lineno, scope)

    def _assign(self, target: ast.expr, value: Any, scope: Scope) -> None:
        self.bound.clear()
        self.bind(target, value, scope)
        self._repetition.note_assignment(self.bound)

    def _augment(self, node: ast.AugAssign, scope: Scope) -> None:
        before = self.value(node.target, scope)
        change = self.value(node.value, scope)
        if isinstance(before, list) and isinstance(node.op, ast.Add) and isinstance(change, list):
            self.state.store(before, ITEMS, [*before, *change])
            return
        if isinstance(before, (list, Tree)) and not isinstance(before, PythonCall):
            escape(self.state, before, f"{self.state.place(node.lineno)} changes it in place")
        self.bound.clear()
        self.bind(node.target, self.binary(type(node.op), before, change, node.lineno), scope)
        if isinstance(node.op, ast.Add) and type(change) is int and change == 1:
            self._repetition.note_increment(self.bound, node.lineno)
        else:
            self._repetition.note_assignment(self.bound)

    def _branches(
        self,
        test: Arithmetic | Unknown,
        branches: Sequence[Sequence[ast.stmt]],
        scope: Scope,
        line: int,
    ) -> Exit | None:
        """Follow both branches, and store in each slot the value that either leaves there."""
        state = self.state
        place = self.state.place(line)
        exits, writes, starts = [], [], []
        for condition, statements in zip((test, operators.negated(test)), branches, strict=True):
            if isinstance(condition, Unknown):
                cause = f"the condition at {place} cannot be decided"
                condition = Alias(cause, condition.variable, held=(condition,))
            starts.append(len(state.events))
            with state.trial() as written, state.under(condition):
                exits.append(self.block(statements, scope))
            writes.append(written)
        join_steps(state, *starts)
        for slot, (container, key, _) in (writes[0] | writes[1]).items():
            before = Write(container, key, value_in(container, key))
            yes, no = (written.get(slot, before).value for written in writes)
            yes_lasts, no_lasts = (_lasts(exit, container is scope) for exit in exits)
            if yes_lasts and no_lasts:
                value = merged(state, test, before, yes, no, place)
            else:
                value = yes if yes_lasts else no
            state.store(container, key, value)
        return self._either_exit(test, exits[0], exits[1], place)

    def _either_exit(
        self, test: Arithmetic | Unknown, yes: Exit | None, no: Exit | None, place: str
    ) -> Exit | None:
        returns = [exit for exit in (yes, no) if exit and exit.by is ast.Return]
        if len(returns) == 2:
            return Exit(ast.Return, either(test, returns[0].value, returns[1].value, place))
        if yes and no and ast.Raise in (yes.by, no.by):
            return no if yes.by is ast.Raise else yes
        self._other_results += [(place, exit.value) for exit in returns]
        return Exit(ast.Continue) if yes and no else None

    def _any_loop(self, node: ast.For | ast.While, scope: Scope) -> Exit | None:
        if isinstance(node, ast.While):
            self._repeat(node, MISSING, scope)
        elif exit := self._for(node, scope):
            return None if exit.by is ast.Break else exit
        return self.block([_undecided(node, node.orelse, [])], scope) if node.orelse else None

    def _for(self, node: ast.For, scope: Scope) -> Exit | None:
        source = self.value(node.iter, scope)
        inner = source.items if isinstance(source, Enumerated) else source
        if not isinstance(inner, Range) and (items := self.listed(source)) is not None:
            is_decided, exit = self._each(node, items, scope)
            if is_decided:
                return exit
        self._repeat(node, source, scope)
        return None

    def _each(self, node: ast.For, items: list[Any], scope: Scope) -> tuple[bool, Exit | None]:
        """Follow a loop item by item. If it is not decided where it ends, take it all back."""
        state = self.state
        exit = None
        known = len(state.events)
        returns = len(self._other_results)
        with state.trial() as changed:
            for item in items:
                self.bind(node.target, item, scope)
                exit = self.block(node.body, scope)
                if exit and exit.by is not ast.Continue:
                    break
                exit = None
        stops = [each for each in state.events[known:] if isinstance(each, Stop)]
        stops = [each for each in stops if each.site.loops == state.loops]
        may_stop = any(len(stop.site.conditions) > len(state.conditions) for stop in stops)
        if may_stop or len(self._other_results) > returns:
            del state.events[known:]
            return False, None
        if exit and exit.by is ast.Break:  # It leaves this loop, and none of those around it.
            state.events[known:] = [each for each in state.events[known:] if each is not stops[-1]]
        for write in changed.values():
            state.store(*write)
        return True, exit

    def _repeat(self, node: ast.For | ast.While, source: Any, scope: Scope) -> None:
        loop = loop_over(self.state, source, node.lineno)
        self._repetition.repeat(loop, lambda: self._pass(node, item_of(source, loop), scope))

    def _pass(self, node: ast.For | ast.While, value: Any, scope: Scope) -> None:
        state = self.state
        if isinstance(node, ast.For):
            self._assign(node.target, value, scope)
        elif (ends := operators.negated(self.value(node.test, scope))) is not False:
            with state.under(ends):
                state.events.append(Stop(state.site(node.lineno)))
        exit = self.block(node.body, scope)
        if exit and exit.by is ast.Return:
            self._other_results.append((state.place(node.lineno), exit.value))
        for groups in state.groups.values():
            if "lr" in (group := groups.group(0)) and len(state.loops) == 1:
                site = state.site(node.lineno)
                state.events.append(StepCall(groups.optimizer, "", [], site, group["lr"]))


def _undecided(node: ast.stmt, yes: list[ast.stmt], no: list[ast.stmt]) -> ast.If:
    """Make a statement that runs one of two blocks, at the line of another."""
    return ast.copy_location(ast.If(_UNDECIDED, yes, no), node)


def _lasts(exit: Exit | None, is_local: bool) -> bool:
    """Return whether a write in a branch matters to what follows, given how the branch ends."""
    if not exit or exit.by is ast.Continue:
        return True
    return exit.by is ast.Return and not is_local
