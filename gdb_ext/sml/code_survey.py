"""What a back end finds in each function's machine code, for the indexer.

A survey holds only built-in types, so that a forked process can send it back.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol

from gdb_ext.parallel import map_forked
from gdb_ext.sml.readers.runtime_tables import MachineFunction, RuntimeTables

_WORTH_SHARING = 100_000  # Fewer bytes of code than this are read sooner than a process is forked.

# The slots that hold pointers, and the register and the offset from it at which their frame starts.
Slots = tuple[tuple[int, ...], int, int]


class ReturnPoint(NamedTuple):
    """A point that a frame on the stack can return to."""

    word: int  # What the frame ends with: an address, or with the C generator, `frame`.
    frame: int  # The frame's index in frameInfos.
    resumes_at: int = 0  # The address at which the frame's code runs again, where that is known.


class FunctionSurvey(NamedTuple):
    """What one function or chunk adds to the index."""

    function_nest: int  # The nest of the whole function.
    missed_marks: int
    line_ranges: dict[int, int]  # The nest that starts at each address.
    rows: list[int]  # A flat list: each address is followed by the fields of its `StackTopRow`.
    marks: list[tuple[int, int, int]]  # Address, and the nests before and after.
    stops: list[tuple[int, int]]  # Address, and the nest whose line starts there.
    targets: list[tuple[int, int]]  # Address, and the nest of the function that is called there.
    returns: list[tuple[int, int, int]]  # The fields of each `ReturnPoint`.
    scopes: list[tuple[int, int, Slots]]  # The slots that are live from one address to another.
    call_ends: list[int]  # The return addresses of calls to C.
    callees: list[int]  # The C functions that the user's code calls.
    marker_words: list[int]  # The return words of calls to `layout.MARKERS`.
    spare_pcs: dict[int, int]  # The addresses that can serve as synthetic pcs, and their nests.
    fields: list[tuple[int, str]]  # An object type, and its fields as one allocation shows them.
    raises: list[int]  # Where each raise that leaves the function starts.
    overflows: list[int]  # The overflows that jump to their handlers, so are not among `raises`.
    jumps: list[tuple[int, int, int, int]]  # The fields of each `JumpRaise`.
    thread_calls: list[tuple[str, int]]  # The calls to `layout.THREAD_FUNCTIONS`, by return word.


class CodeScanner(Protocol):
    profile: str  # The argument of `-profile`.

    def survey(self, function: MachineFunction, wants_spare_pcs: bool) -> FunctionSurvey: ...


def survey_all(
    scanner: CodeScanner,
    tables: RuntimeTables,
    functions: list[MachineFunction],
    progress: Callable[[float], None],
) -> list[FunctionSurvey]:
    """Return a survey of every function.

    The first functions are read in this process, until they offer enough addresses for all the
    synthetic pcs. The rest are read in parallel.
    """
    nests = tables.nests
    pcs_needed = len({nests.caller(nest) for nest in range(len(nests.parents))})
    if not tables.is_native:
        pcs_needed += len(tables.frames)
    surveys: list[FunctionSurvey] = []
    for function in functions:
        if pcs_needed <= 0 and functions[-1].end - function.start > _WORTH_SHARING:
            break
        progress(len(surveys) / len(functions))
        surveys.append(scanner.survey(function, wants_spare_pcs=pcs_needed > 0))
        pcs_needed -= len(surveys[-1].spare_pcs)
    rest = functions[len(surveys) :]

    def work(number: int) -> tuple[object, ...]:
        return tuple(scanner.survey(rest[number], wants_spare_pcs=False))

    surveys += map(FunctionSurvey._make, map_forked(work, len(rest), progress))
    return surveys
