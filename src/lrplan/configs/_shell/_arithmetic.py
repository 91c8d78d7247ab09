"""The shell's arithmetic, which is on 64-bit integers and divides towards 0."""

from __future__ import annotations

import ast
import re


def integer_arithmetic(text: str) -> int | None:
    """Work out numbers joined by `+ - * / %` and brackets. Return None for anything else."""
    if not re.fullmatch(r"[-+*/%()\d\s]{1,2000}", text, re.ASCII) or re.search(r"\b0\d", text):
        return None
    try:
        return _value(ast.parse(text, mode="eval").body)
    except (SyntaxError, ArithmeticError, RecursionError, MemoryError):
        return None


def _value(node: ast.expr) -> int:
    match node:
        case ast.Constant(int(value)):
            pass
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
            value = -_value(operand) if isinstance(sign, ast.USub) else _value(operand)
        case ast.BinOp(left, ast.Add() | ast.Sub() as sign, right):
            value = _value(left) + (_value(right) if isinstance(sign, ast.Add) else -_value(right))
        case ast.BinOp(left, ast.Mult(), right):
            value = _value(left) * _value(right)
        case ast.BinOp(left, ast.Div() | ast.Mod() as operator, right):
            a, b = _value(left), _value(right)
            quotient = abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
            value = quotient if isinstance(operator, ast.Div) else a - quotient * b
        case _:
            raise SyntaxError
    if abs(value) >= 2**63:
        raise OverflowError
    return value
