"""What `fun-debug` needs of a build tool."""

from __future__ import annotations

from typing import NamedTuple, Protocol

from gdb_ext.haskell.projects.packages import Component


class Options(NamedTuple):
    dependencies: tuple[str, ...] = ()  # The packages to build for debugging, beside the project's.
    ghc_options: tuple[str, ...] = ()
    tool_options: tuple[str, ...] = ()


class Built(NamedTuple):
    program: str  # Empty for a library.
    output_folder: str  # The one that has the component's `autogen` folder.
    environment: dict[str, str]  # What the tool would add to the user's, to run the program.
    arguments: list[str]  # What the project's settings would pass.


class Project(Protocol):
    root: str
    work_folder: str

    def components(self) -> list[Component]:
        """Return those of the project's own packages."""

    def compiler(self) -> str:
        """Return the path of the GHC that the project's usual build takes."""

    def build(self, component: Component) -> Built:
        """Make a debug build, apart from the usual one."""
