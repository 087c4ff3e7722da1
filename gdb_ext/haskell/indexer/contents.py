"""What the modules of a part add to it while it is being built."""

from __future__ import annotations

from collections import defaultdict

from gdb_ext.haskell.indexer.binary import Binary
from gdb_ext.haskell.indexer.gaps import Extent
from gdb_ext.haskell.indexer.plan import PartPlan
from gdb_ext.index.builder import PartBuilder
from gdb_ext.index.reuse import Inquiry


class PartContents:
    def __init__(self, binary: Binary, plan: PartPlan, inquiry: Inquiry) -> None:
        self.binary = binary
        self.plan = plan
        self.inquiry = inquiry
        self.out = PartBuilder()
        self.extents: list[Extent] = []
        self.targets: dict[str, list[int]] = defaultdict(list)  # Empty if a function has no start.
        self.aliases: dict[str, set[str]] = defaultdict(set)  # The shorter names of each binding.
        self.continuations: list[tuple[int, int]] = []  # As `static_continuations` yields them.
        self.unplaced: list[int] = []  # The return addresses of the calls whose line is unknown.
        self.span_ends: dict[int, int] = {}  # By the address of a line range.
        self.sites: list[tuple[int, int, int, int]] = []  # The rows of `ProbeSites`.
        self.unit_code: list[tuple[int, int]] = []  # The first entry and the end of each unit.
        self.unit_references: list[list[int]] = []  # Where each one's entries refer to others.
