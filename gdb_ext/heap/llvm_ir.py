"""Translates an array routine from Python to LLVM's intermediate representation.

numba takes over ten seconds to compile the routines, and most of a second to load them again.
They need none of its type inference, as they keep to this much of Python:

- Every value is a 64-bit integer, an array of integers, or a named tuple of those.
- Arrays and named tuples come from the arguments, and a variable that holds one holds no other.
- The statements are assignments, `if`, `while`, and `for` over an array or a `range`.
- A call is of `len`, `min`, `max`, `prefetch`, or another such function that does not recurse.

The arguments are passed as one block of words, so an array is known by its place in that block.
Every index is checked, and may not be negative.
"""

from __future__ import annotations

import ast
import inspect
import operator
from collections.abc import Callable, Iterable, Sequence
from itertools import count, pairwise
from typing import Any, NamedTuple

IS_COMPILED = False  # Compiled code finds this true.
ENTRY = "routine"  # Takes the block and a place for the result. Returns zero after a bad index.

# LLVM's type for each format of an array, and the instruction that widens it.
_ELEMENTS = {
    "B": ("i8", "zext"),
    "H": ("i16", "zext"),
    "i": ("i32", "sext"),
    "q": ("i64", "bitcast"),
}
_ARITHMETIC = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.LShift: "shl",
    ast.RShift: "ashr",
}
_COMPARISONS = {
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "slt",
    ast.LtE: "sle",
    ast.Gt: "sgt",
    ast.GtE: "sge",
}
_DECLARATIONS = """
declare void @llvm.prefetch.p0(ptr, i32, i32, i32)
declare i64 @llvm.smin.i64(i64, i64)
declare i64 @llvm.smax.i64(i64, i64)
!0 = !{}
!1 = !{!"branch_weights", i32 1000000, i32 1}
"""


def prefetch(array: memoryview, index: int) -> None:
    """Have the processor start to load an element. Any index is harmless."""


class _Word(NamedTuple):
    """An integer in the block."""

    place: int


class _Array(NamedTuple):
    """An array whose address and length are in the block."""

    place: int
    code: str


class _Tuple(NamedTuple):
    parts: tuple[_Value, ...]
    names: tuple[str, ...] = ()


_Value = str | _Word | _Array | _Tuple  # A string is an operand of type i64.


def block_of(arguments: Iterable[Any], address_of: Callable[[memoryview], int]) -> list[int]:
    """Return the words in which a routine's arguments are passed."""
    words = []
    for argument in arguments:
        if isinstance(argument, memoryview):
            words += [address_of(argument), len(argument)]
        elif isinstance(argument, tuple):
            words += block_of(argument, address_of)
        else:
            words.append(argument)
    return words


def shape_of(arguments: Sequence[object]) -> _Tuple:
    """Return where `block_of` puts each argument. One translation serves for one shape."""
    places = count()

    def shape(argument: object) -> _Value:
        if isinstance(argument, tuple):
            return _Tuple(tuple(map(shape, argument)), getattr(argument, "_fields", ()))
        place = next(places)
        if isinstance(argument, memoryview):
            next(places)
            return _Array(place, argument.format)
        return _Word(place)

    return _Tuple(tuple(map(shape, arguments)))


def translate(routine: Callable[..., int], shape: _Tuple) -> str:
    """Return a module that defines `ENTRY`."""
    module = _Module()
    name = module.function(routine, shape.parts).name
    entry = f"""
define i32 @{ENTRY}(ptr %block, ptr %result) nounwind {{
  %outcome = call [2 x i64] @{name}(ptr %block)
  %value = extractvalue [2 x i64] %outcome, 1
  store i64 %value, ptr %result
  %flag = extractvalue [2 x i64] %outcome, 0
  %succeeded = trunc i64 %flag to i32
  ret i32 %succeeded
}}"""
    return "\n".join([*module.definitions, entry, _DECLARATIONS])


class _Module:
    def __init__(self) -> None:
        self.definitions: list[str] = []
        self._functions: dict[object, _Function] = {}
        self._numbers = count()

    def function(self, source: Callable[..., object], arguments: Sequence[_Value]) -> _Function:
        """Return a function's translation for the arrays and the named tuples that it is given."""
        fixed = tuple(None if isinstance(value, str) else value for value in arguments)
        key = source, repr(fixed)
        if key not in self._functions:
            function = _Function(self, source, f"{source.__name__}.{next(self._numbers)}")
            self.definitions.append(function.definition(fixed))
            self._functions[key] = function
        return self._functions[key]


class _Function:
    """One function. It returns a flag, which is zero after a bad index, and then its results."""

    def __init__(self, module: _Module, source: Callable[..., Any], name: str) -> None:
        self.name = name
        self.results = 0
        self._module = module
        self._source = source
        self._numbers = count()
        self._variables: list[str] = []  # Each has a slot on the stack, until LLVM optimises that.
        self._fixed: dict[str, _Value] = {}  # The variables that hold arrays and named tuples.
        self._lines: list[str] = []
        self._loops: list[tuple[str, str]] = []  # Where `continue` and `break` go.

    @property
    def result_type(self) -> str:
        return f"[{1 + self.results} x i64]"

    def definition(self, arguments: Sequence[_Value | None]) -> str:
        (tree,) = ast.parse(inspect.getsource(self._source)).body
        assert isinstance(tree, ast.FunctionDef)
        if not isinstance(tree.body[-1], ast.Return):
            raise self._unsupported(tree)
        parameters = ["ptr %block"]
        for parameter, value in zip(tree.args.args, arguments, strict=True):
            if value is None:
                value = f"%argument.{parameter.arg}"
                parameters.append(f"i64 {value}")
            self._bind(parameter.arg, value)
        self._statements(tree.body)
        head = f"define internal {self.result_type} @{self.name}({', '.join(parameters)}) nounwind"
        slots = [f"{variable} = alloca i64" for variable in self._variables]
        ending = ["unreachable", "bad_index:", f"ret {self.result_type} zeroinitializer"]
        return "\n".join([head + " {", *slots, *self._lines, *ending, "}"])

    def _unsupported(self, node: ast.AST) -> NotImplementedError:
        text = ast.unparse(node).partition("\n")[0]
        return NotImplementedError(f"{self._source.__name__} is no array routine: {text}")

    # Instructions.

    def _emit(self, instruction: str) -> str:
        register = f"%r{next(self._numbers)}"
        self._lines.append(f"{register} = {instruction}")
        return register

    def _labels(self, how_many: int) -> list[str]:
        return [f"b{next(self._numbers)}" for _ in range(how_many)]

    def _start(self, label: str) -> None:
        self._lines.append(f"{label}:")

    def _jump(self, target: str, following: str = "") -> None:
        """End a block, and start the following one. Without a label, nothing leads to that."""
        self._lines.append(f"br label %{target}")
        self._start(following or self._labels(1)[0])

    def _branch(self, comparison: str, left: str, right: str, yes: str, no: str) -> None:
        holds = self._emit(f"icmp {comparison} i64 {left}, {right}")
        weights = ", !prof !1" if no == "bad_index" else ""
        self._lines.append(f"br i1 {holds}, label %{yes}, label %{no}{weights}")

    def _require(self, comparison: str, left: str, right: str) -> None:
        (good,) = self._labels(1)
        self._branch(comparison, left, right, good, "bad_index")
        self._start(good)

    def _slot(self, name: str = "") -> str:
        """Return the slot of a variable, or without a name a new one."""
        slot = f"%variable.{name or next(self._numbers)}"
        if slot not in self._variables:
            self._variables.append(slot)
        return slot

    def _store(self, value: str, slot: str) -> None:
        self._lines.append(f"store i64 {value}, ptr {slot}")

    def _from_block(self, place: int, kind: str = "i64") -> str:
        address = self._emit(f"getelementptr i64, ptr %block, i64 {place}")
        return self._emit(f"load {kind}, ptr {address}, !invariant.load !0")

    def _address(self, array: _Array, index: str) -> str:
        first = self._from_block(array.place, "ptr")
        return self._emit(f"getelementptr {_ELEMENTS[array.code][0]}, ptr {first}, i64 {index}")

    def _element(self, node: ast.Subscript) -> tuple[_Array, str]:
        """Return an array, and the address of an element whose index has been checked."""
        array, index = self._array(node.value), self._integer(node.slice)
        self._require("ult", index, self._from_block(array.place + 1))
        return array, self._address(array, index)

    def _read(self, array: _Array, address: str) -> str:
        kind, widen = _ELEMENTS[array.code]
        return self._emit(f"{widen} {kind} {self._emit(f'load {kind}, ptr {address}')} to i64")

    def _write(self, array: _Array, address: str, value: str) -> None:
        kind = _ELEMENTS[array.code][0]
        if kind != "i64":
            value = self._emit(f"trunc i64 {value} to {kind}")
        self._lines.append(f"store {kind} {value}, ptr {address}")

    # Statements.

    def _statements(self, body: Sequence[ast.stmt]) -> None:
        for statement in body:
            self._statement(statement)

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(ast.Constant()):  # A docstring.
                pass
            case ast.Expr(call):
                self._value(call)
            case ast.Assign(targets, source):
                value = self._value(source)
                for target in targets:
                    self._assign(target, value)
            case ast.AugAssign(ast.Subscript() as target, operation, operand):
                array, address = self._element(target)
                value = self._arithmetic(operation, self._read(array, address), operand)
                self._write(array, address, value)
            case ast.AugAssign(ast.Name(name) as target, operation, operand):
                self._bind(name, self._arithmetic(operation, self._integer(target), operand))
            case ast.If(test, body, otherwise):
                self._either(
                    test, lambda: self._statements(body), lambda: self._statements(otherwise)
                )
            case ast.While(test, body, []):
                again, start, end = self._labels(3)
                self._jump(again, again)
                self._test(test, start, end)
                self._start(start)
                self._loop_body(body, again, end)
            case ast.For(ast.Name(name), source, body, []):
                self._for(name, source, body)
            case ast.Continue():
                self._jump(self._loops[-1][0])
            case ast.Break():
                self._jump(self._loops[-1][1])
            case ast.Return(ast.expr() as result):
                self._return(result)
            case _:
                raise self._unsupported(node)

    def _assign(self, target: ast.expr, value: _Value) -> None:
        match target, self._loaded(value):
            case ast.Name(name), loaded:
                self._bind(name, loaded)
            case ast.Tuple(targets), _Tuple(parts):
                for part_target, part in zip(targets, parts, strict=True):
                    self._assign(part_target, part)
            case ast.Subscript() as element, str(integer):
                self._write(*self._element(element), integer)
            case _:
                raise self._unsupported(target)

    def _bind(self, name: str, value: _Value) -> None:
        value = self._loaded(value)
        if isinstance(value, str) and name not in self._fixed:
            self._store(value, self._slot(name))
        elif name != "_":
            is_integer = f"%variable.{name}" in self._variables
            is_computed = isinstance(value, _Tuple) and not value.names
            if is_integer or is_computed or self._fixed.setdefault(name, value) != value:
                raise self._unsupported(ast.Name(name))

    def _either(self, test: ast.expr, first: Callable[[], None], other: Callable[[], None]) -> None:
        yes, no, end = self._labels(3)
        self._test(test, yes, no)
        self._start(yes)
        first()
        self._jump(end, no)
        other()
        self._jump(end, end)

    def _for(self, name: str, source: ast.expr, body: Sequence[ast.stmt]) -> None:
        array, step = None, 1
        match source:
            case ast.Call(ast.Name("range"), [last]):
                first, stop = "0", self._integer(last)
            case ast.Call(ast.Name("range"), [initial, last, *stride]):
                first, stop = self._integer(initial), self._integer(last)
                step = ast.literal_eval(stride[0]) if stride else 1
            case _:
                array = self._array(source)
                first, stop = "0", self._from_block(array.place + 1)
        counter = self._slot()
        again, start, end = self._labels(3)
        self._store(first, counter)
        self._jump(again, again)
        index = self._emit(f"load i64, ptr {counter}")
        self._branch("slt" if step > 0 else "sgt", index, stop, start, end)
        self._start(start)
        self._store(self._emit(f"add i64 {index}, {step}"), counter)
        self._bind(name, self._read(array, self._address(array, index)) if array else index)
        self._loop_body(body, again, end)

    def _loop_body(self, body: Sequence[ast.stmt], again: str, end: str) -> None:
        self._loops.append((again, end))
        self._statements(body)
        self._loops.pop()
        self._jump(again, end)

    def _return(self, node: ast.expr) -> None:
        parts = node.elts if isinstance(node, ast.Tuple) else [node]
        self.results, outcome = len(parts), "undef"
        for number, value in enumerate(["1", *map(self._integer, parts)]):
            outcome = self._emit(f"insertvalue {self.result_type} {outcome}, i64 {value}, {number}")
        self._lines.append(f"ret {self.result_type} {outcome}")
        self._start(*self._labels(1))

    # Expressions.

    def _test(self, node: ast.expr, yes: str, no: str) -> None:
        """End the block with a branch on a condition, of which no more is evaluated than needed."""
        match node:
            case ast.UnaryOp(ast.Not(), operand):
                self._test(operand, no, yes)
            case ast.BoolOp(operation, [*operands, last]):
                for operand in operands:
                    (undecided,) = self._labels(1)
                    if isinstance(operation, ast.And):
                        self._test(operand, undecided, no)
                    else:
                        self._test(operand, yes, undecided)
                    self._start(undecided)
                self._test(last, yes, no)
            case ast.Compare(subject, [ast.In()], [ast.Tuple(choices)]):
                value = self._integer(subject)
                for choice in [*map(self._integer, choices)]:
                    (undecided,) = self._labels(1)
                    self._branch("eq", value, choice, yes, undecided)
                    self._start(undecided)
                self._lines.append(f"br label %{no}")
            case ast.Compare(first, comparisons, others):
                pairs = pairwise(map(self._integer, [first, *others]))
                for comparison, (left, right) in zip(comparisons, pairs, strict=True):
                    if type(comparison) not in _COMPARISONS:
                        raise self._unsupported(node)
                    (undecided,) = self._labels(1)
                    self._branch(_COMPARISONS[type(comparison)], left, right, undecided, no)
                    self._start(undecided)
                self._lines.append(f"br label %{yes}")
            case _:
                self._branch("ne", self._integer(node), "0", yes, no)

    def _loaded(self, value: _Value) -> _Value:
        return self._from_block(value.place) if isinstance(value, _Word) else value

    def _integer(self, node: ast.expr) -> str:
        value = self._loaded(self._value(node))
        if not isinstance(value, str):
            raise self._unsupported(node)
        return value

    def _array(self, node: ast.expr) -> _Array:
        value = self._value(node)
        if not isinstance(value, _Array):
            raise self._unsupported(node)
        return value

    def _is_global(self, name: str) -> bool:
        return name not in self._source.__code__.co_varnames

    def _value(self, node: ast.expr) -> _Value:
        match node:
            case ast.Constant(int(number)):
                return str(int(number))
            case ast.Name("IS_COMPILED"):
                return "1"
            case ast.Name(name) if self._is_global(name):
                return str(operator.index(self._source.__globals__[name]))
            case ast.Name(name):
                return self._fixed.get(name) or self._emit(f"load i64, ptr {self._slot(name)}")
            case ast.Attribute(ast.Name(module), name) if self._is_global(module):
                return str(operator.index(getattr(self._source.__globals__[module], name)))
            case ast.Attribute(owner, name) if isinstance(record := self._value(owner), _Tuple):
                return record.parts[record.names.index(name)]
            case ast.Tuple(parts):
                return _Tuple(tuple(map(self._value, parts)))
            case ast.Subscript():
                return self._read(*self._element(node))
            case ast.BinOp(left, operation, right):
                return self._arithmetic(operation, self._integer(left), right)
            case ast.UnaryOp(ast.USub(), operand):
                return self._emit(f"sub i64 0, {self._integer(operand)}")
            case ast.UnaryOp(ast.Invert(), operand):
                return self._emit(f"xor i64 {self._integer(operand)}, -1")
            case ast.Compare() | ast.UnaryOp(ast.Not()):
                return self._choice(node, ast.Constant(1), ast.Constant(0))
            case ast.IfExp(test, first, other):
                return self._choice(test, first, other)
            case ast.BoolOp(operation, operands):
                return self._deciding_operand(isinstance(operation, ast.And), operands)
            case ast.Call(ast.Name(name), arguments, []):
                return self._call(name, arguments)
        raise self._unsupported(node)

    def _arithmetic(self, operation: ast.operator, left: str, operand: ast.expr) -> str:
        if type(operation) not in _ARITHMETIC:
            raise self._unsupported(ast.BinOp(ast.Name("..."), operation, operand))
        right = self._integer(operand)
        if isinstance(operation, ast.LShift | ast.RShift) and right.startswith("%"):
            right = self._emit(f"and i64 {right}, 63")  # LLVM leaves a longer shift undefined.
        return self._emit(f"{_ARITHMETIC[type(operation)]} i64 {left}, {right}")

    def _choice(self, test: ast.expr, first: ast.expr, other: ast.expr) -> str:
        slot = self._slot()
        self._either(
            test,
            lambda: self._store(self._integer(first), slot),
            lambda: self._store(self._integer(other), slot),
        )
        return self._emit(f"load i64, ptr {slot}")

    def _deciding_operand(self, is_and: bool, operands: Sequence[ast.expr]) -> str:
        """Return the value of `and` or `or`."""
        slot, (end,) = self._slot(), self._labels(1)
        for operand in operands:
            value, (undecided,) = self._integer(operand), self._labels(1)
            self._store(value, slot)
            self._branch("ne" if is_and else "eq", value, "0", undecided, end)
            self._start(undecided)
        self._jump(end, end)
        return self._emit(f"load i64, ptr {slot}")

    def _call(self, name: str, arguments: Sequence[ast.expr]) -> _Value:
        match name, arguments:
            case "len", [array]:
                return self._from_block(self._array(array).place + 1)
            case "min" | "max", [first, second]:
                left, right = self._integer(first), self._integer(second)
                return self._emit(f"call i64 @llvm.s{name}.i64(i64 {left}, i64 {right})")
            case "prefetch", [array, index]:
                address = self._address(self._array(array), self._integer(index))
                self._lines.append(
                    f"call void @llvm.prefetch.p0(ptr {address}, i32 0, i32 3, i32 1)"
                )
                return "0"
        if name not in self._source.__globals__:
            raise self._unsupported(ast.Name(name))
        values = [self._loaded(self._value(argument)) for argument in arguments]
        callee = self._module.function(self._source.__globals__[name], values)
        passed = "".join(f", i64 {value}" for value in values if isinstance(value, str))
        outcome = self._emit(f"call {callee.result_type} @{callee.name}(ptr %block{passed})")
        succeeded, *results = (
            self._emit(f"extractvalue {callee.result_type} {outcome}, {number}")
            for number in range(1 + callee.results)
        )
        self._require("ne", succeeded, "0")
        return results[0] if len(results) == 1 else _Tuple(tuple(results))
