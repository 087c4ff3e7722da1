"""Finds the project that a folder is in, and which tool builds it."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from gdb_ext.errors import InspectError
from gdb_ext.haskell.projects import cabal, stack
from gdb_ext.haskell.projects.project import Options, Project


def find_project(folder: str, tool: str, options: Options) -> Project | None:
    """Return the project around a folder. `tool` is `cabal`, `stack`, or empty for either."""
    package = _nearest(folder, cabal.is_package)
    cabal_project = _nearest(folder, cabal.is_root)
    cabal_root = cabal_project or package
    stack_root = _nearest(folder, lambda path: os.path.isfile(f"{path}/{stack.PROJECT_FILE}"))
    stack_file = os.path.join(stack_root, stack.PROJECT_FILE) if stack_root else ""
    if os.environ.get("STACK_YAML") and (cabal_root or stack_root):
        stack_file = os.path.abspath(os.environ["STACK_YAML"])
    if not tool and cabal_root and stack_file:
        tool = _usual_tool(cabal_root, bool(cabal_project), os.path.dirname(stack_file))
    if cabal_root and tool != "stack":
        return cabal.CabalProject(cabal_root, options)
    if stack_file and tool != "cabal":
        return stack.StackProject(stack_file, options)
    if tool:
        raise InspectError(f"there is no {tool} project in {folder} or above it")
    return None


def _nearest(folder: str, is_wanted: Callable[[str], bool]) -> str:
    return next(filter(is_wanted, map(str, (Path(folder), *Path(folder).parents))), "")


def _usual_tool(cabal_root: str, has_project_file: bool, stack_root: str) -> str:
    """Return the tool that is installed, then last used, then has the nearer project file."""
    installed = [tool for tool in ("cabal", "stack") if shutil.which(tool)]
    if len(installed) == 1:
        return installed[0]
    if has_project_file and len(cabal_root) != len(stack_root):
        return "cabal" if len(cabal_root) > len(stack_root) else "stack"
    by_cabal = _last_use(cabal_root, cabal.BUILD_FOLDER, cabal.OUR_FOLDER)
    by_stack = _last_use(stack_root, stack.BUILD_FOLDER, stack.OUR_FOLDER)
    if by_cabal != by_stack:
        return "cabal" if by_cabal > by_stack else "stack"
    return "cabal" if has_project_file else "stack"


def _last_use(root: str, usual_folder: str, our_folder: str) -> tuple[float, bool]:
    """Return when the user's own builds last changed their folder, and whether we have built."""
    usual, ours = os.path.join(root, usual_folder), os.path.join(root, our_folder)
    entries = list(os.scandir(usual)) if os.path.isdir(usual) else []
    times = (entry.stat(follow_symlinks=False).st_mtime for entry in entries if entry.path != ours)
    return max(times, default=0), os.path.isdir(ours)
