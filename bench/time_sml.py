"""MLton programs: start-up and deep stacks against plain gdb, and what each flag costs."""

import shutil
import tempfile
from pathlib import Path

from bench.measuring import command_seconds, gdb_command, medians, report, seconds
from tests.support.building import BUILDS, build
from tests.support.sml import FLAGS, mlton_command, sml

FUNCTIONS = 600
DEPTH = 100_000
FUNCTION = """\
fun f{n} (k, xs) =
  if k < 0 then {n} - k
  else
    case {callee} (k + foldl op+ 0 xs mod 3, map (fn x => x + k) xs) mod 2 of
      0 => length xs + f{n} (k - 100, xs)
    | r => r + {callee} (~k - 1, rev xs)
"""
WORKLOAD = """\
fun fib n = if n < 2 then n else fib (n - 1) + fib (n - 2)
fun merge ([], ys) = ys
  | merge (xs, []) = xs
  | merge (x :: xs, y :: ys) =
      if String.<= (x, y) then x :: merge (xs, y :: ys) else y :: merge (x :: xs, ys)
fun sort [] = []
  | sort [x] = [x]
  | sort xs =
      let val half = length xs div 2
      in merge (sort (List.take (xs, half)), sort (List.drop (xs, half))) end
val words = List.tabulate (20000, fn n => Int.toString (n * 7919 mod 10007))
fun repeat 0 = 0 | repeat n = length (sort (Int.toString n :: words)) + repeat (n - 1)
val () = print (Int.toString (fib 36 + repeat 20) ^ " done\\n")
"""
COSTS = {
    "-profile time -profile-branch true": FLAGS["time"],
    "-profile call": ("-profile", "call"),
    "exception history": FLAGS["history"],
    "-profile count -profile-branch true": FLAGS["count"],
}
RECURSION_IN_C = """\
int report(int n) { return n; }
int descend(int n) { return n ? 1 + descend(n - 1) : report(0); }
int main(void) { return !descend(%d); }
"""


def program(name, text, flags):
    folder = BUILDS / "sources" / name
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "main.sml").write_text(text)
    (folder / "main.mlb").write_text("$(SML_LIB)/basis/basis.mlb\nmain.sml\n")
    return build(folder, mlton_command(folder, flags))


def large_program():
    parts = ["fun f0 (k, _ : int list) = k\n"]
    parts += [FUNCTION.format(n=n, callee=f"f{n - 1}") for n in range(1, FUNCTIONS)]
    parts.append(f"val _ = f{FUNCTIONS - 1} (length (CommandLine.arguments ()) - 1, [1, 2])\n")
    return program("sml_large", "".join(parts), FLAGS["time"])


def c_recursion():
    folder = BUILDS / "sources" / "c_recursion"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "main.c").write_text(RECURSION_IN_C % DEPTH)
    return build(folder, ["gcc", "-g", "main.c", "-o", "main"])


def time_start(what, built):
    commands = (f"set cwd {built.folder}", "break MLton_halt", "run", "bt 5")
    ours, stock = (gdb_command([built.binary], *commands, load=load) for load in (True, False))
    cache = Path(tempfile.mkdtemp())

    def cold():
        shutil.rmtree(cache / "fun-gdb", ignore_errors=True)
        return seconds(ours, "#1", XDG_CACHE_HOME=cache)

    try:
        first, warm, peer = medians(
            cold, lambda: seconds(ours, "#1", XDG_CACHE_HOME=cache), lambda: seconds(stock, "#1")
        )
    finally:
        shutil.rmtree(cache)
    report(f"MLton, {what}: to the first bt, cold", first, peer, at_most=4)
    report(f"MLton, {what}: to the first bt, warm", warm, peer, at_most=1.5)


def time_deep_stack(kind):
    built = sml("queens", kind)
    setup = [f"set cwd {built.folder}", "break report", f"run deep {DEPTH}"]
    peer_program = [c_recursion().binary]
    fast, native, peer = medians(
        lambda: command_seconds([built.binary], setup, "sml bt"),
        lambda: command_seconds([built.binary], setup, "bt"),
        lambda: command_seconds(peer_program, ["break report", "run"], "bt", load=False),
        runs=3,
    )
    report(f"MLton ({kind}), {DEPTH:,} frames: sml bt, against bt in C", fast, peer, at_most=0.05)
    report(f"MLton ({kind}), {DEPTH:,} frames: bt, against bt in C", native, peer)


def time_flags(generator):
    def measure(flags):
        built = program("sml_workload", WORKLOAD, ("-codegen", generator, *flags))
        return lambda: seconds(["env", "-C", built.folder, built.binary], "done")

    plain, *others = medians(*map(measure, [(), *COSTS.values()]))
    for name, elapsed in zip(COSTS, others, strict=True):
        report(f"MLton ({generator}), running with {name}", elapsed, plain)


def run():
    time_start("a small program", sml("queens"))
    time_start(f"{FUNCTIONS} functions", large_program())
    for kind in ("time", "c-time"):
        time_deep_stack(kind)
    for generator in ("amd64", "c"):
        time_flags(generator)
