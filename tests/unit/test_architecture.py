"""The rooms of the code keep their order, and what belongs in one room stays there."""

import ast
import functools
import graphlib
import re

from gdb_ext.arch.processors import SUPPORTED
from gdb_ext.languages import DECLARATIONS
from tests.support.building import ROOT

PACKAGE = ROOT / "gdb_ext"
# The rooms, and the folders within the larger ones, from the top. Imports point down only, and the
# names that are joined by `|` do not import each other.
ORDER = {
    "": """load entry cli debugger profiler targets index_loader languages haskell|sml heap render
        model declaration index binary arch child_process parallel garbage inherited packed errors
        text""",
    "debugger": """commands editors building watching catching history stepping frames values
        expressions symbols host""",
    "haskell": """projects evaluation watching failures history recorder indexer forcing heap
        variables profiling stepping hangs crashes threads exceptions handles library values frames
        x86_64|aarch64 rts readers source names""",
    "sml": "threads heap indexer x86_64 readers rts",
}
LEVELS = {
    folder: {name: level for level, names in enumerate(order.split()) for name in names.split("|")}
    for folder, order in ORDER.items()
}
PORTS = [arch.folder for arch in SUPPORTED.values()]
IN_A_PORT = f".*/({'|'.join(PORTS)})/"
REGISTER = re.compile(
    r"\b(r[abcd]x|r[sd]i|r[sbi]p|r[89]|r1[0-5]|xmm\d+|fs_base|x[0-3]?\d|tpidr)\b", re.I
)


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


def siblings(importer, imported):
    """The innermost folder that holds two modules, and its two entries that lead to them."""
    ours, theirs = importer.split("/"), imported.split("/")
    depth = next(at for at, name in enumerate(ours) if name != theirs[at])
    return "/".join(ours[:depth]), ours[depth], theirs[depth]


def points_down(importer, imported):
    folder, ours, theirs = siblings(importer, imported)
    levels = LEVELS.get(folder, {})
    return ours not in levels or theirs not in levels or levels[ours] < levels[theirs]


def outside(rooms, found):
    return sorted({module for module in found if not re.match(rooms, module)})


def test_every_room_has_its_place_in_the_order():
    assert set(LEVELS[""]) == {name.split("/")[0] for name in modules()} - {"__init__"}
    for folder in filter(None, LEVELS):
        inner = {path.parent.name for path in (PACKAGE / folder).glob("*/__init__.py")}
        assert set(LEVELS[folder]) == inner


def test_imports_point_down_at_every_depth():
    assert len(imports()) > 500
    assert [pair for pair in imports() if not points_down(*pair)] == []


def test_the_check_can_tell_up_from_down():
    assert points_down("haskell/values/inspector", "haskell/rts/heap")
    assert not points_down("haskell/rts/heap", "haskell/values/inspector")
    assert not points_down("sml/values", "haskell/rts/heap")
    assert not points_down("haskell/rts/heap", "sml/values")


def test_the_files_and_folders_of_a_folder_import_each_other_in_no_circle():
    graph = graphlib.TopologicalSorter()
    for pair in imports():
        folder, ours, theirs = siblings(*pair)
        graph.add((folder, ours), (folder, theirs))
    order = list(graph.static_order())  # Raises CycleError, which names the circle.
    assert order.index(("haskell/values", "closure")) < order.index(("haskell/values", "inspector"))


def test_only_the_debugger_imports_gdb():
    importers = [module for module, name in imported_names() if name.split(".")[0] == "gdb"]
    assert importers and outside("debugger/", importers) == []


def test_the_front_ends_import_no_language():
    importers = [module for module, other in imports() if other.startswith(("haskell/", "sml/"))]
    assert outside("haskell/|sml/|languages", importers) == [
        "cli/debug",
        "cli/demangle",
        "cli/specialisations",
    ]


def test_shared_files_take_a_languages_name_and_prefix_from_its_declaration():
    prefixes = "|".join(language.prefix for language in DECLARATIONS)
    names = "|".join(f"{language.name}|{language.short_name}" for language in DECLARATIONS)
    mention = re.compile(rf"\b({prefixes})(\b|_)|\b({names})\b", re.I)
    docstrings = {id(node.value) for _, node in nodes(ast.Expr)}
    mentioning = {
        module
        for module, node in nodes(ast.Constant)
        if isinstance(node.value, str) and id(node) not in docstrings and mention.search(node.value)
    }
    assert {"haskell/declaration", "sml/declaration"} <= mentioning
    shared = "(debugger|cli|model|render|profiler|heap|targets)/"
    about_ghc = {"cli/debug", "cli/demangle", "cli/specialisations"}
    assert {module for module in mentioning if re.match(shared, module)} <= about_ghc


def test_a_declaration_imports_next_to_nothing():
    for language in DECLARATIONS:
        declaration = f"{language.package}/declaration"
        imported = {name for module, name in imported_names() if module == declaration}
        allowed = r"gdb_ext\.(declaration|binary\.elf)\."
        assert imported and outside(allowed, imported) == []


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
    assert naming and outside(IN_A_PORT, naming) == []


def test_a_processors_folder_is_reached_only_through_a_back_end():
    importers = [module for module, name in imported_names() if set(PORTS) & set(name.split("."))]
    assert outside(IN_A_PORT, importers) == ["arch/processors"]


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
        *("cli/errors", "debugger/host/errors", "debugger/host/registration"),
        *("debugger/stepping/stepper", "debugger/values/pretty_printers"),
        "debugger/watching/watches",  # A store that is not understood must end the watches.
        *("child_process", "parallel", "heap/remote_engine"),  # They pass it to their parent.
        "render/heap",  # Any JSON may be given as a baseline.
        "haskell/library/registry",  # It calls code that is not ours.
        "haskell/recorder/assembler",  # The build must go on.
        *("haskell/readers/debug_fun", "haskell/readers/module_scope"),  # Damage shows as these.
        "haskell/evaluation/linker",  # A relocation that does not fit is a struct.error.
        "debugger/host/console",  # An unknown character set is a LookupError.
    }


def test_no_module_calls_gdb_as_it_is_imported():
    """debugger/preloading.py imports modules in a thread, from which gdb must not be called."""

    def calls(node):
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.FunctionDef | ast.Lambda):
                yield from [ast.unparse(child.func)] if isinstance(child, ast.Call) else []
                yield from calls(child)

    made = {(name, call) for name, tree in modules().items() for call in calls(tree)}
    assert made and not {(name, call) for name, call in made if call.startswith("gdb.")}
