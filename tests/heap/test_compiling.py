"""Compiled array routines, against the same ones as plain Python."""

import contextlib
import os
import pty
import random
import runpy
import subprocess
from typing import NamedTuple

import pytest

from gdb_ext.heap import llvm_ir
from gdb_ext.heap.engines import CompiledEngine, Engine
from gdb_ext.heap.machine_code import CompiledRoutine
from tests.support.building import haskell
from tests.support.debugging import LOAD, environment, gdb_program, inspect_command, running

RANGES = {"B": (0, 255), "H": (0, 65535), "i": (-(1 << 31), (1 << 31) - 1), "q": (-(1 << 40), 9)}
EXPRESSIONS = [
    *(f"({{}} {operator} {{}})" for operator in "+ - & | ^ and or == != < <= > >=".split()),
    *("({} * 3)", "({} >> ({} & 63))", "(({} & 255) << ({} & 15))", "(-{})", "(~{})", "(not {})"),
    *("({} < {} <= {})", "({} in ({}, {}))", "({} if {} else {})", "min({}, {})", "max({}, {})"),
    *(f"given.{code}[{{}} & 7]" for code in RANGES),
    "counted(given, {})",
]
STATEMENTS = [
    *("a = b = {} & 4095", "a, b = b, {} & 63", "c ^= {}", "a, c = halves({})"),
    *("given.B[{} & 7] = {} & 255", "given.H[{} & 7] ^= {} & 65535", "given.q[{} & 7] = {}"),
    "given.i[{} & 7] = -({} & 65535)",
]
BLOCKS = [
    "if {}:",
    "for a in range({} & 3):",
    "for b in range({} & 7, {} & 3, -2):",
    "for c in given.H:",
    "while counted(given, 1) < 60 and {}:",
]
HELPERS = """
LIMIT = -5
def counted(given, value):
    given.calls[0] += 1
    return given.calls[0] + (value & 1)
def halves(value):
    return value >> 8, value & 255
"""


class Given(NamedTuple):
    B: memoryview
    number: int
    H: memoryview
    i: memoryview
    q: memoryview
    calls: memoryview


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def filled_in(generator, form, depth=3):
    def expression():
        if not depth or generator.random() < 0.25:
            return generator.choice("a b c 0 1 7 LIMIT given.number len(given.q)".split())
        return filled_in(generator, generator.choice(EXPRESSIONS), depth - 1)

    return form.format(*(expression() for _ in range(form.count("{}"))))


def statements(generator, depth, is_in_loop=False):
    for _ in range(generator.randrange(2, 5)):
        if not depth or generator.random() < 0.5:
            yield filled_in(generator, generator.choice(STATEMENTS))
            continue
        head = filled_in(generator, generator.choice(BLOCKS))
        is_loop = not head.startswith("if")
        yield head
        yield from (" " + line for line in statements(generator, depth - 1, is_in_loop or is_loop))
        if is_in_loop and not is_loop:
            yield generator.choice([" break", " continue", " return c", "else: a += 1"])


def test_generated_routines_do_what_python_does(tmp_path):
    results = set()
    for seed in range(25):
        generator, path = random.Random(seed), tmp_path / f"routine_{seed}.py"
        body = ["b = c = 2", *statements(generator, 2), "return a + b + c"]
        path.write_text("\n ".join([HELPERS + "def routine(given, a):", *body]) + "\n")
        namespace = {}
        exec(compile(path.read_text(), path, "exec"), namespace)
        engines = Engine(), CompiledEngine()
        for number in range(-4, 4):
            contents = {
                code: [generator.randint(*RANGES[code]) for _ in range(8)] for code in RANGES
            }
            outcomes = []
            for engine in engines:
                arrays = {code: engine.filled(code, contents[code]) for code in RANGES}
                given = Given(number=number, calls=engine.array("q", 1), **arrays)
                result = engine.run(namespace["routine"], given, 3 * number)
                outcomes.append((result, given.calls[0], *map(list, arrays.values())))
            assert outcomes[0] == outcomes[1], seed
            results.add(result)
    assert len(results) > 40


def element(array, index):
    return array[index]


def twice(array, index):
    return 2 * element(array, index)


@pytest.mark.parametrize("index", [-1, 3, 1 << 40])
def test_a_bad_index_is_an_error_and_not_a_wild_read(index):
    engine = CompiledEngine()
    array = engine.filled("i", [4, 5, -6])
    assert engine.run(twice, array, 2) == -12
    with pytest.raises(IndexError):
        engine.run(twice, array, index)


def divides(first, second):
    return first / second


def swaps_arrays(first, second):
    first, second = second, first
    return first[0]


@pytest.mark.parametrize(("routine", "code"), [(divides, ""), (swaps_arrays, "q")])
def test_other_python_is_refused(routine, code):
    engine = CompiledEngine()
    with pytest.raises(NotImplementedError, match=f"{routine.__name__} is no array routine"):
        engine.run(routine, *(engine.array(code, 1) if code else 1 for _ in range(2)))


def test_only_what_has_changed_or_is_damaged_is_compiled_again(tmp_path):
    compiled = []

    def run(step, comment=""):
        path = tmp_path / f"{step}{len(comment)}.py"
        path.write_text(f"# {comment}\nSTEP = {step}\ndef add(n):\n return n + STEP\n")
        module = llvm_ir.translate(runpy.run_path(path)["add"], llvm_ir.shape_of([0]))
        return CompiledRoutine(module, lambda: compiled.append(step))([10])

    assert [run(1), run(1, "an edit"), run(2), run(1)] == [11, 11, 12, 11]
    assert compiled == [1, 2]
    for entry in (tmp_path / "cache/fun-gdb").iterdir():
        entry.write_bytes(entry.read_bytes()[::-1])
    assert (run(1), compiled) == (11, [1, 2, 1])


def said_on_a_terminal(command, cache):
    ours, theirs = pty.openpty()
    variables, said = environment(XDG_CACHE_HOME=cache), b""
    with subprocess.Popen(
        map(str, command), env=variables, stdin=subprocess.DEVNULL, stdout=theirs, stderr=theirs
    ):
        os.close(theirs)
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while part := terminal.read(4096):
                said += part
    assert b" is live, in " in said, said
    return said.decode()


@pytest.mark.gdb
@pytest.mark.once
def test_compiling_is_announced_once_and_its_code_is_shared_with_gdb(tmp_path):
    with running(haskell("distinct_stacks", flags="-g -O1"), "3", "calm") as process:
        in_gdb = [gdb_program(), "-nx", "-batch", "-iex", LOAD, "-p", process.pid, "-ex", "hs heap"]
        alone = inspect_command("heap", "-p", process.pid)
        said = [said_on_a_terminal(command, tmp_path) for command in (in_gdb, alone)]
        for entry in tmp_path.glob("fun-gdb/routine-*"):
            entry.unlink()
        said.append(said_on_a_terminal(alone, tmp_path))
    assert [text.count("compiling the heap analysis") for text in said] == [1, 0, 1]
