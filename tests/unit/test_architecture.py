"""The rooms of the code keep their order, and what belongs in one room stays there."""

import ast
import functools
import graphlib
import re

from tests.support.building import ROOT

PACKAGE = ROOT / "gdb_ext"
# For each folder, what it holds, from the top. Imports point down only, and the names that are
# joined by `|` do not import each other.
ORDER = {
    "": """load entry cli compiler debugger profiler targets indexing languages haskell|sml heap
        render model index binary arch inherited errors text""",
    "cli": """main gdbinit|doctor|stacks|heap|profile|addr2line|demangle|specialisations
        target_options addr2line_answers launcher messages""",
    "debugger": """bootstrap commands editors extension catchpoints stepping views expressions
        symbols catch_condition session process_files kept_values forcing host""",
    "debugger/commands": """table heap
        backtrace|print_value|printf|info|catch|threads|set_breakpoint|step""",
    "debugger/expressions": """dprintf conditions watchpoints assignments convenience library_names
        syntax""",
    "debugger/stepping": "controller takeover steps stepper line_starts traps",
    "debugger/views": """unwinder frame_search thread_selection parked_thread scheduler_notice
        variable_advice forced_conditions pretty_printers source_variables backtrace
        source_lines stack_at_exit""",
    "debugger/symbols": """separate_debug_file library_debug_files rebuilds pausing breakpoints
        handover""",
    "debugger/host": """hooks stop_hook dap_server probes editor_events false_hits settings console
        capture dprintfs termination words inferior objfiles registration errors queries python_path
        version""",
    "profiler": "recording by_cpu_clock|by_wall_clock sampler flame_graph text_formats",
    "targets": """stalls ghost heap_survey heap_copy brief_pause memory_copy surroundings live
        pausing core x86_64 cpu_clock ptrace free_memory procfs core_files images""",
    "targets/pausing": "pause|attachment|stop_guard restarts sleepers system_calls",
    "haskell": """language runtime doctor detect breakpoint_caveats indexing forcing heap variables
        profiling stepping threads exceptions library values frames x86_64 rts readers names
        index_schema""",
    "haskell/indexing": """indexer|excerpt module build_facts records variables spots stops
        inlined_calls|merged_calls|shared_code clues do_statements block_names blocks mapped_code
        folded_code symbol_table ownership""",
    "haskell/indexing/spots": "finder calls hosts mentions source_facts",
    "haskell/profiling": "sampling dictionary_watch specialisation_advice optimised_copies",
    "haskell/stepping": "plans returned_value",
    "haskell/threads": """hangs deaths|sent_exceptions|pause_requests damage phrases mvar_holders
        thread neighbourhood event_waits same_stack wait_text""",
    "haskell/exceptions": "filters raises rethrows type_and_message boundary evidence",
    "haskell/library": "arrays|concurrency|formats containers base sequences registry",
    "haskell/values": """references holding inspector program_cache constructors typed written
        declarations runtime_objects dictionaries top_level liveness closure recorded_types
        field_layout literals unboxed""",
    "haskell/frames": """stopped_thread collecting unwinder sleeping_caller visible_frames
        catch_frames""",
    "haskell/x86_64": """runtime_shapes patterns flow_graph code_references c_callees rowless_c
        stg_run unwind_rows register_flow registers""",
    "haskell/rts": """scheduler cost_centres thread_list foreign_calls stack heap info_tables blocks
        info_table_map layout""",
    "haskell/readers": """recorded_modules recorded_bindings ghc_paths debug_fun source_spans
        dwarf_procedures source_parameters source_bindings source_statements source_layout
        source_data_types source_text""",
    "haskell/names": "types demangle zencoding labels",
    "sml": """language runtime heap detect profiling raises stepping break_locations doctor values
        collector unwinder indexing x86_64 readers rts index_schema""",
    "sml/indexing": "indexer function_survey tail_calls",
    "sml/x86_64": """raise_sites slots_and_fields native_codegen c_codegen chunk_switch dataflow
        profile_kind stubs""",
    "sml/readers": "runtime_tables source_nests source_handlers",
    "sml/rts": "stack instance heap stack_top layout",
    "render": """heap flame_graph exceptions threads backtrace folding comparison value excerpt
        findings progress style""",
    "model": """language heap_report variables profile exceptions sandbox threads describe trace
        stepping c_message c_unwinder image frames memory packed values certainty""",
    "index": """symbol_file named_variables entries c_code reader builder schema columns cache
        parallel source_files""",
    "binary": """hidden_units needed_libraries
        dwarf_c_scopes dwarf_expressions dwarf_lines dwarf_frames dwarf_units leb128
        linked_data reading function_symbols debuginfod debug_file elf_writer elf compression
        cxx_names""",
    "arch": "processors x86_64 x86_64_decoder architecture",
    "compiler": """driver assembler preprocessor noinline header command_line workspace annotating
        file_names binding_spans holdings flow cmm_facts closures naming desugared classes
        source_variables x86_64 readers""",
    "compiler/x86_64": "machine",
    "compiler/readers": "hie cmm core assembly interface",
    "haskell/variables": "reading describing same_call gdb_types scopes contents pieces stamps",
    "debugger/editors": "dap_requests dap_threads",
    "targets/x86_64": "puppet|system_calls vector_state",
    "haskell/forcing": "inspector evaluator",
    "heap": "reporting access analysis dominators kernels graph snapshot remote_engine engines",
    "haskell/heap": "access leaks naming roots tracing",
    "sml/heap": "access tracing",
}
LEVELS = {
    folder: {name: level for level, names in enumerate(order.split()) for name in names.split("|")}
    for folder, order in ORDER.items()
}
REGISTER = re.compile(r"\b(r[abcd]x|r[sd]i|r[sbi]p|r[89]|r1[0-5]|xmm\d+|fs_base)\b", re.I)


@functools.cache
def modules():
    """The syntax tree of each module, by its path without `.py`."""
    paths = PACKAGE.rglob("*.py")
    return {str(path.relative_to(PACKAGE))[:-3]: ast.parse(path.read_text()) for path in paths}


def nodes(kind):
    """Every node of a kind, with its module."""
    found = ((name, node) for name, tree in modules().items() for node in ast.walk(tree))
    return [(name, node) for name, node in found if isinstance(node, kind)]


@functools.cache
def imported_names():
    """Each module and a dotted name that it imports: in a function or for typing, too."""
    found = [(module, alias.name) for module, node in nodes(ast.Import) for alias in node.names]
    for module, node in nodes(ast.ImportFrom):
        assert not node.level, f"{module} has a relative import"
        found += [(module, f"{node.module}.{alias.name}") for alias in node.names]
    return found


@functools.cache
def imports():
    """Each module and a module of the package that it imports."""
    found = set()
    for module, name in imported_names():
        package, *parts = name.split(".")
        if package == "gdb_ext":
            candidates = (
                "/".join(parts),
                "/".join(parts[:-1]),
                "/".join([*parts[:-1], "__init__"]),
            )
            found.add(
                (module, next((each for each in candidates if each in modules()), "__init__"))
            )
    return sorted(found)


def points_down(importer, imported):
    if imported == "__init__" or importer.endswith("__init__"):
        return True  # The package's version, and the released names of haskell/library.
    ours, theirs = importer.split("/"), imported.split("/")
    depth = next(
        at for at, (one, other) in enumerate(zip(ours, theirs, strict=False)) if one != other
    )
    levels = LEVELS["/".join(ours[:depth])]
    return levels[ours[depth]] < levels[theirs[depth]]


def outside(rooms, found):
    return sorted({module for module in found if not re.match(rooms, module)})


def test_every_file_and_folder_has_its_place_in_the_order():
    listed = {f"{folder}/{name}".lstrip("/") for folder in LEVELS for name in LEVELS[folder]}
    assert listed == {name.removesuffix("/__init__") for name in modules()} - {"__init__"}


def test_imports_point_down_at_every_depth():
    assert len(imports()) > 500
    assert [pair for pair in imports() if not points_down(*pair)] == []


def test_the_check_can_tell_up_from_down():
    assert points_down("haskell/values/inspector", "haskell/rts/heap")
    assert not points_down("haskell/values/closure", "haskell/values/inspector")
    assert not points_down("sml/values", "haskell/rts/heap")
    assert not points_down("haskell/rts/heap", "sml/values")


def test_no_imports_run_in_a_circle():
    graph = graphlib.TopologicalSorter()
    for pair in imports():
        graph.add(*pair)
    order = list(graph.static_order())  # Raises CycleError, which names the circle.
    assert order.index("errors") < order.index("cli/main")


def test_only_the_debugger_imports_gdb():
    importers = [module for module, name in imported_names() if name.split(".")[0] == "gdb"]
    assert importers and outside("debugger/", importers) == []


def test_the_front_ends_import_no_language():
    importers = [module for module, other in imports() if other.startswith(("haskell/", "sml/"))]
    assert outside("haskell/|sml/|compiler/|languages", importers) == [
        "cli/demangle",
        "cli/specialisations",
    ]


def test_a_rooms_init_only_describes_it():
    for name, tree in modules().items():
        if name.endswith("/__init__"):
            assert ast.get_docstring(tree), name
            assert len(tree.body) == 1 or name == "haskell/library/__init__", name


def test_registers_are_named_only_in_the_rooms_of_their_processor():
    prose = {id(node.value) for _, node in nodes(ast.Expr)}
    texts = [(module, node.value) for module, node in nodes(ast.Constant) if id(node) not in prose]
    texts += [
        (module, node.id) for module, node in nodes(ast.Name) if not re.match(r"R\d$", node.id)
    ]
    texts += [(module, node.attr) for module, node in nodes(ast.Attribute)]
    naming = [module for module, text in texts if isinstance(text, str) and REGISTER.search(text)]
    assert naming and outside(r"arch/|\w+/x86_64/", naming) == []


def test_only_the_host_reads_gdbs_text_and_version():
    readers = [module for module, node in nodes(ast.keyword) if node.arg == "to_string"]
    readers += [
        module for module, node in nodes(ast.Attribute) if ast.unparse(node) == "gdb.VERSION"
    ]
    assert readers and outside("debugger/host/", readers) == []


def test_importing_a_module_connects_nothing_and_one_global_changes():
    assert [module for module, _ in nodes(ast.Global)] == ["debugger/bootstrap"]
    for name, tree in modules().items():
        calls = [each for each in tree.body if isinstance(getattr(each, "value", None), ast.Call)]
        assert not any(isinstance(each, ast.Expr) for each in calls), name


def test_our_own_bugs_are_caught_only_to_be_reported():
    bugs = {"Exception", "LookupError", "KeyError", "IndexError", "TypeError", "struct.error"}
    catching = {
        module
        for module, node in nodes(ast.ExceptHandler)
        if node.type is None or bugs & {ast.unparse(each) for each in ast.walk(node.type)}
    }
    catching |= {
        module
        for module, node in nodes(ast.Call)
        if ast.unparse(node.func).endswith("suppress") and bugs & set(map(ast.unparse, node.args))
    }
    assert catching == {
        *("cli/main", "debugger/host/errors", "debugger/host/registration"),
        *("debugger/stepping/stepper", "debugger/views/pretty_printers"),
        *("indexing", "index/parallel", "heap/remote_engine"),  # They pass it to their parent.
        "render/heap",  # Any JSON may be given as a baseline.
        "haskell/library/registry",  # It calls code that is not ours.
        "compiler/assembler",  # The build must go on.
        *("compiler/readers/hie", "haskell/readers/debug_fun"),  # Damage shows as these.
        "debugger/host/console",  # An unknown character set is a LookupError.
    }
