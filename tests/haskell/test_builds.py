"""Programs built, packaged and reached in the ways that people really use."""

import re
import shlex
import shutil
import socket
import subprocess
import threading

import pytest

from gdb_ext.binary.elf import Elf
from tests.support.building import (
    PROGRAMS,
    ROOT,
    Built,
    build,
    ghc_command,
    haskell,
    run,
    toolchain,
)
from tests.support.compiling import held_compiler
from tests.support.debugging import debug, fast_frames, frames, inspect, names, session
from tests.support.stepping import marks

pytestmark = pytest.mark.gdb

STACK = [
    ("Shop.Cart.f1", "f1"),
    ("Main.checkout", "checkout-call"),
    ("Main.serve", "serve-call"),
    ("Main.main", "main-call"),
]


def marked(built, trace):
    return [(frame.name, built.mark_of(frame.place)) for frame in trace]


def check_shop(built, target=None, setup=(), start="run", **options):
    """The same short visit must go the same way for every build. Gives what loading printed."""
    # A breakpoint by line makes gdb read the compiler's own debug data, which must not then win.
    unreached = f"break Shop/Cart.hs:{built.line('go-call')} if 0"
    commands = ["break Main.checkout", unreached, "break Shop.Cart.f1", start, "next", "next"]
    commands += [
        f"clear {unreached.split()[1]}",
        "continue",
        "bt",
        "hs bt",
        "info args",
        "hs threads",
    ]
    visit = session(target or built, *setup, *commands, **options)
    *_, stop, first, second, _, _, backtrace, fast, arguments, threads = visit.outputs
    assert marks("\n".join([stop, first, second])) == [
        "checkout",
        str(built.line("checkout") + 1),
        "checkout-call",
    ]
    assert re.search(r"Main.checkout \((items|arg1)=\[Item ", stop)
    assert marked(built, frames(backtrace)[:4]) == STACK
    assert marked(built, fast_frames(fast)[:4]) == STACK
    # A parameter's name comes from the source, as the program is loaded.
    assert arguments == ("arg1 = 18" if "missing" in visit.start else "n = 18")
    assert re.search(rf"^\* \d+.*: running .* in Shop.Cart.f1 at {built.at('f1')}", threads, re.M)
    return visit.start


def check_report(built, module, caller, target=None):
    commands = ["set breakpoint pending on", f"break {module}.report", "run", "bt", "info args"]
    *_, backtrace, arguments, first, second, threads = debug(
        target or built, *commands, "next", "next", "hs threads"
    )
    trace = marked(built, frames(backtrace))
    assert trace[:2] == [(f"{module}.report", "report"), (caller, "call")]
    assert arguments == "n = 3"
    assert marks(f"{first}\n{second}") == ["first", "second"]
    assert f"in {module}.report at {built.at('second')}" in threads
    return trace


def shop_in(folder, flags="-g"):
    built = Built(shutil.copytree(PROGRAMS / "shop", folder))
    run(["env", "LC_ALL=C.UTF-8", *ghc_command(folder, "9.0", flags)], folder)
    return built


def script(*commands):
    return ["sh", "-ec", "\n".join(shlex.join(map(str, command)) for command in commands)]


@pytest.fixture(scope="module")
def shop():
    return haskell("shop", "9.0")


@pytest.mark.parametrize(
    ("series", "flags"),
    [
        ("9.0", "-g -dynamic"),
        ("9.0", "-g -dynamic -fPIE -pie"),
        ("9.0", "-g -split-sections"),
        ("9.6", "-g -split-sections"),
        ("9.0", "-g1"),
        ("9.6", "-g1"),
        ("9.0", "-g -debug"),
        ("9.0", "-g -prof"),
        ("9.0", "-g -prof -fprof-auto -threaded"),
        ("8.10", "-g"),
        ("8.10", "-g -threaded"),
        ("9.6", "-g -threaded -with-rtsopts=-xn"),
    ],
)
def test_compiler_flags(series, flags):
    assert check_shop(haskell("shop", series, flags)) == ""


def test_enable_count_outlasts_the_loading_of_libraries():
    built = haskell("freed_values", "9.0", "-g -dynamic")
    # The runtime's timer fires during each stop, which makes gdb count a false hit.
    onwards = ["hs threads", "continue"] * 3
    outputs = debug(built, "break Main.pause", "enable count 3 1", "run", *onwards)
    assert re.findall(r"Main.pause \(n=(\d)\)", "".join(outputs)) == ["1", "2", "3"]
    assert "exited normally" in outputs[-1]


def test_the_llvm_back_end_writes_no_lines():
    built = haskell("shop", "9.10", "-g -fllvm -pgmlo opt -pgmlc llc -pgmlas clang")
    start, outputs = session(built, "break Shop.Cart.f1", "run", "bt")
    assert start.endswith("frames have names but no lines; build with `ghc -g`, without `-fllvm`")
    assert names(frames(outputs[-1]))[0] == "Shop.Cart.f1"


@pytest.mark.parametrize("level", ["-g", "-g1"])
def test_a_units_last_procedure_is_whole(level):
    built = haskell("specialise", "9.0", f"{level} -O1 -DCURED")
    start, size = Elf(str(built.binary)).symbol("Score_score_info")
    found = inspect("addr2line", "-f", "-e", built.binary, hex(start + size - 1)).stdout
    assert re.fullmatch(r"Score\.score\S*\n.*Score\.hs:\d+.*\n", found)


@pytest.mark.parametrize("method", ["zlib", "zlib-gnu", "zstd"])
def test_compressed_debug_sections(shop, tmp_path, method):
    run(["objcopy", f"--compress-debug-sections={method}", shop.binary, tmp_path / "main"])
    assert check_shop(shop, tmp_path / "main") == ""


@pytest.mark.parametrize(
    ("way", "flags"),
    [("debuglink", "-g -O0"), ("build id", "-g -dynamic"), ("build id", "-g -dynamic -fPIE -pie")],
)
def test_a_separate_debug_file(tmp_path, way, flags):
    built, binary = haskell("shop", "9.0", flags), tmp_path / "main"
    build_id = Elf(str(built.binary)).build_id()
    by_id = f".build-id/{build_id[:2]}/{build_id[2:]}.debug"
    debug_file = tmp_path / ("main.debug" if way == "debuglink" else by_id)
    debug_file.parent.mkdir(parents=True, exist_ok=True)
    run(["objcopy", "--only-keep-debug", built.binary, debug_file])
    link = [f"--add-gnu-debuglink={debug_file}"] if way == "debuglink" else []
    run(["objcopy", "--strip-all", *link, built.binary, binary])
    target = ["-iex", f"set debug-file-directory {tmp_path}", binary]

    core = tmp_path / "core"
    for setup in ([], ["set disable-randomization off", "break Shop.Cart.f1", "run", "delete"]):
        assert check_shop(built, target, setup) == ""
    debug(target, "break Shop.Cart.f1", "run", f"gcore {core}")
    (backtrace,) = debug([*target, core], "bt")
    assert marked(built, frames(backtrace)[:4]) == STACK

    # Each of these unloads a file, under breakpoints by line and by name.
    stops = [f"break {built.at('checkout')} if 0", f"break {built.at('go-call')} if 0", "break f1"]
    for again in ([f"file {binary}", "run"], [f"core-file {core}"], [f"target core {core}"]):
        *_, backtrace, _ = debug(target, *stops, "run", "kill", *again, "bt", "file")
        assert marked(built, frames(backtrace)[:4]) == STACK, again


def split(built, name, folder, *options):
    """Copy a built file to a folder, with its debug data in a file of its own."""
    run(["objcopy", "--only-keep-debug", *options, built.folder / name, f"{name}.debug"], folder)
    link = f"--add-gnu-debuglink={name}.debug"
    run(["objcopy", "--strip-unneeded", link, built.folder / name, name], folder)


def test_a_linked_library_with_a_separate_debug_file(tmp_path):
    ghc = [toolchain("ghc-9.0"), "-v0", "-g", "-dynamic"]
    commands = script(
        [*ghc, "-shared", "-fPIC", "Shop/Cart.hs", "-o", "libcart.so"],
        [*ghc, "-c", "Main.hs"],
        [*ghc, "Main.o", "-L.", "-lcart", "-optl-Wl,-rpath,$ORIGIN", "-o", "main"],
    )
    built = build("shop", commands)
    shutil.copy(built.binary, tmp_path)
    split(built, "libcart.so", tmp_path, "--compress-debug-sections")
    stops = ["set breakpoint pending on", f"break {built.at('go-call')} if 0", "break f1"]
    *_, stop, first, _, second = debug(tmp_path / "main", *stops, "run", "bt", "run", "bt")
    assert "Shop.Cart.f1 (n=18)" in stop and "fun-gdb:" not in stop
    assert marked(built, frames(first)[:4]) == marked(built, frames(second)[:4]) == STACK


def test_an_opened_library_with_a_separate_debug_file(tmp_path):
    built = opened_library()
    shutil.copy(built.binary, tmp_path)
    split(built, "libcounter.so", tmp_path)
    stops = ["set breakpoint pending on", f"break {built.at('first')}", "break report"]
    commands = [*stops[:2], "run", "bt", "info line tally", stops[2], "run", "bt"]
    *_, first, c_line, _, _, second = debug(tmp_path / "main", *commands)
    assert marked(built, frames(first)[:2]) == [
        ("Counter.report", "first"),
        ("Counter.count", "call"),
    ]
    assert marked(built, frames(second)[:1]) == [("Counter.report", "report")]
    assert c_line.startswith('Line 1 of "tally.c"')


def test_c_frames_unwind_as_before_with_a_separate_debug_file(tmp_path):
    built = haskell("hangs", "9.6", "-g -O0")
    run(["objcopy", "--only-keep-debug", built.binary, "main.debug"], tmp_path)
    run(
        ["objcopy", "--strip-all", "--add-gnu-debuglink=main.debug", built.binary, "main"], tmp_path
    )
    commands = ("break scavenge_stack", "run idle 1 +RTS -A16k -V0", "bt", "hs thread 1 bt 40")
    plain, split = (debug(binary, *commands)[2:] for binary in (built.binary, tmp_path / "main"))
    assert "GarbageCollect" in plain[0]
    assert list(map(frames, split)) == list(map(frames, plain))


def test_a_rebuilt_program_does_not_keep_its_old_debug_file(shop, tmp_path):
    binary, debug_file = tmp_path / "main", tmp_path / "it's; a debug file"
    run(["objcopy", "--only-keep-debug", shop.binary, debug_file])
    run(["objcopy", "--strip-all", f"--add-gnu-debuglink={debug_file}", shop.binary, binary])
    rebuilt = haskell("shop", "9.6")
    commands = ["break Shop.Cart.f1", "run", "kill", f"shell cp {rebuilt.binary} {binary}", "run"]
    *_, backtrace = debug(binary, *commands, "bt")
    assert marked(rebuilt, frames(backtrace)[:4]) == STACK


@pytest.mark.parametrize("series", ["9.0", "9.6"])
def test_a_program_stripped_as_distributions_do_says_so(tmp_path, series):
    shop = haskell("shop", series)
    run(["strip", "--remove-section=.comment", shop.binary, "-o", tmp_path / "main"])
    address, _ = Elf(str(shop.binary)).symbol("ShopziCart_f1_info")
    start, outputs = session(tmp_path / "main", f"break *{address}", "run", "hs bt")
    assert re.fullmatch(r"fun-gdb: main: stripped, .* a separate debug file", start)
    assert outputs[-1].count("#") >= len(STACK)
    assert "Main." not in outputs[-1]


def test_libraries_without_debug_data_get_no_hint():
    built = haskell("shop", "9.0", "-dynamic")
    start, outputs = session(built, "break Shop.Cart.f1", "run", "bt")
    assert re.fullmatch(r"fun-gdb: main: no Haskell debug data.*`ghc -g`", start)
    assert "fun-gdb:" not in outputs[1]
    assert names(frames(outputs[2]))[0] == "Shop.Cart.f1"


@pytest.mark.parametrize("optimisation", [0, 1])
def test_a_cabal_project(tmp_path, optimisation):
    """With the settings that the manual gives. Each package has its own folder and hash."""
    built = Built(shutil.copytree(PROGRAMS / "builds_cabal", tmp_path / "project"))
    manual = (ROOT / "docs/deployed.md").read_text()
    (settings,) = re.findall(r"```\n(package \*\n  debug-info.*?)```", manual, re.S)
    (built.folder / "cabal.project.local").write_text(f"{settings}  optimization: {optimisation}\n")
    (tmp_path / "config").write_text(f"store-dir: {tmp_path}/store\n")  # It names no repository.
    cabal = ["cabal", f"--config-file={tmp_path}/config"]
    run([*cabal, "build", "all", "-v0", "-w", toolchain("ghc-9.0")], built.folder)
    (binary,) = (each for each in built.folder.glob("dist-newstyle/**/shopfront") if each.is_file())
    commands = ["break Stock.Count.report", "run", "bt", "list", "up", "info source"]
    start, (*_, backtrace, listing, caller, source) = session(binary, *commands)
    assert start == ""
    assert names(frames(backtrace))[:2] == ["Stock.Count.report", "Main.main"]
    assert frames(backtrace)[0].place == built.at("report").removeprefix("stock/")
    assert "@report" in listing
    assert optimisation or "@call" in caller
    assert f"Located in {built.folder}/shopfront/app/Main.hs" in source


@pytest.mark.parametrize("series", ["9.0", "9.6"])
def test_literate_and_preprocessed_sources(series):
    check_report(haskell("builds_sources", series), "Report", "Main.main")


def opened_library():
    flags = ["-v0", "-g", "-dynamic", "-shared", "-fPIC", "-flink-rts"]
    commands = script(
        [toolchain("ghc-9.0"), *flags, "-optc-g", "Counter.hs", "tally.c", "-o", "libcounter.so"],
        # These libraries ask for an executable stack, which dlopen refuses since glibc 2.41.
        ["gcc", "-g", "host.c", "-Wl,-rpath,$ORIGIN,-z,execstack", "-o", "main"],
    )
    return build("builds_library", commands)


def test_a_haskell_library_that_a_c_program_opens():
    trace = check_report(opened_library(), "Counter", "Counter.count")
    assert trace[-1] == ("main", "host")


@pytest.mark.parametrize("command", ["directory {new}", "set substitute-path {old} {new}"])
def test_sources_that_have_moved(tmp_path, command):
    old, new, binary = tmp_path / "old", tmp_path / "new", tmp_path / "main"
    shop_in(old).binary.rename(binary)
    built, command = Built(old.rename(new)), command.format(old=old, new=new)
    notice = check_shop(built, binary, setup=[command])
    assert re.fullmatch(r"fun-gdb: main: .*\.hs and 1 more: missing .* then `file`", notice)
    local = "break Shop.Cart.total'.go"
    assert f"line {built.line('go')}." in debug(binary, command, f"file {binary}", local)[-1]


@pytest.mark.parametrize("locale", ["C.UTF-8", "C"])
def test_spaces_and_accents(tmp_path, locale):
    built = shop_in(tmp_path / "café au lait")
    assert check_shop(built, LC_ALL=locale) == ""
    *_, backtrace, info = debug(
        built, "break Shop.Cart.prüfe", "run", "bt", "hs info", LC_ALL=locale
    )
    assert marked(built, frames(backtrace))[0] == ("Shop.Cart.prüfe", "prüfe")
    assert "missing" not in info


def test_a_c_program_in_a_folder_that_the_locale_cannot_spell(tmp_path):
    binary = tmp_path / "café"
    run(["gcc", "-g", PROGRAMS / "plain" / "plain.c", "-o", binary])
    commands = ("break main", "show host-charset")
    assert session(binary, *commands, LC_ALL="C") == session(
        binary, *commands, LC_ALL="C", load=False
    )


@pytest.mark.parametrize("flags", ["-g -O0", "-g -dynamic -fPIE -pie"])
def test_gdbserver_on_loopback(flags):
    """Given a port, gdbserver listens on every interface. So it is handed the connection."""
    built, servers = haskell("shop", "9.0", flags), []

    def serve():
        with listener.accept()[0] as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            streams = {"stdin": connection, "stdout": connection, "stderr": subprocess.DEVNULL}
            servers.append(subprocess.Popen(["gdbserver", "-", built.binary], **streams))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        connect = f"target remote 127.0.0.1:{listener.getsockname()[1]}"
        try:
            check_shop(built, setup=[connect], start="continue")
        finally:
            for server in servers:
                server.kill()
                server.wait()


def test_a_program_from_the_distribution_is_stripped():
    printing = ["catch syscall 1", "condition 1 $rdi == 1"]
    commands = [*printing, "run --version", "hs bt", "hs threads"]
    start, (*_, backtrace, threads) = session(shutil.which("shellcheck"), *commands)
    assert re.search(r"^fun-gdb: shellcheck: stripped, .* a separate debug file$", start, re.M)
    assert "unknown version" not in start
    assert "<unknown Haskell code>" in backtrace
    assert threads.startswith("* 1 [main]: running an unsafe foreign call")


def test_attaching_to_the_compiler(tmp_path):
    with held_compiler(tmp_path) as compiler:
        start, (stacks,) = session(["-p", str(compiler.pid)], "hs thread apply all hs bt")
    assert "fun-gdb: libHS" not in start
    assert "GHC.Tc.Module." in stacks
    assert "_info" not in stacks
