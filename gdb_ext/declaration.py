"""The form in which a language declares its names, gdb commands, settings and notices.

Each language fills in a `Declaration` in its own declaration.py. gdb imports those files as it
starts, whatever the program is, so they and this one import next to nothing, not even `typing`.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Literal

    from gdb_ext.binary.elf import Elf

    # The occasions on which the debugger speaks in a language's own words.
    Notice = Literal[
        "assigned",  # The user has assigned to a source variable.
        "compared_address",  # A condition compares the pointer `{path}` with a constant.
        "computed_with_thunk",  # `print` has failed in a frame that has a thunk.
        "own_expression",  # `print` has failed in a frame where the language can evaluate.
        "own_condition",  # `break` or `condition` has failed in such a program.
        "copied_thunk",  # The convenience variable `{name}` was set to a thunk.
        "watched_variable",  # gdb's `watch` was given the mutable variable `{expression}`.
        "crashed",  # The process has received a fatal signal.
        "in_scheduler",  # The process has stopped outside all of the language's threads.
    ]


class Declaration:
    """What is known of a language before any of its programs is loaded."""

    def __init__(
        self,
        *,
        name: str,
        short_name: str,
        compiler: str,
        prefix: str,
        package: str,
        detects: Callable[[Elf], bool],
        has_spans: bool,
        has_threads: bool,
        has_evaluator: bool,
        has_past: bool,
        commands: dict[str, tuple[str, str]],
        functions: dict[str, tuple[str, str]],
        settings: dict[str, tuple[int, str, str]],
        notices: dict[Notice, str],
        exception_filters: dict[str, tuple[str, str]],
    ) -> None:
        self.name = name
        self.short_name = short_name  # For sentences that list several languages.
        self.compiler = compiler
        self.prefix = prefix  # The first word of its gdb commands.
        self.package = package  # Its folder in gdb_ext, whose language.py defines `LANGUAGE`.
        self.detects = detects
        self.has_spans = has_spans  # Whether its debug data marks whole expressions.
        self.has_threads = has_threads  # Whether its runtime schedules threads of its own.
        self.has_evaluator = has_evaluator  # Whether it takes expressions in its own syntax.
        self.has_past = has_past  # Whether some of its builds keep a history.
        # The commands and convenience functions beyond those that debugger/commands/table.py gives
        # every language. A name maps to a `module.function` in that folder, and to the help.
        self.commands = commands
        self.functions = functions
        # The parameters under `set PREFIX`. A name maps to the default, a summary and details.
        self.settings = settings
        # A language leaves out the notices for what cannot happen in it.
        self.notices = notices
        # The exception breakpoints of an editor. An id maps to a label, and to `catch`'s options.
        self.exception_filters = exception_filters
