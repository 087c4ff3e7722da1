"""Sources that are edited or moved without a rebuild, and a cache that goes while gdb is open."""

import os
import shutil

import pytest

from tests.support.building import ghc_command, run
from tests.support.debugging import debug, session

pytestmark = pytest.mark.gdb

SOURCE = """module Main (main, clamp) where

data Range = Range {least :: Int, most :: Int}

clamp :: Int -> Int -> Range -> Int
clamp lo hi range = max (lo + least range) (min hi (most range))
{-# NOINLINE clamp #-}

main :: IO ()
main = print $! clamp 1 9 $! Range 2 5
"""
STOP = ("break clamp", "run")
RIGHT = "clamp (lo=1, hi=9, range=Range {least = 2, most = 5})"


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / "Main.hs").write_text(SOURCE)
    run(ghc_command(folder, "9.6", "-g"), folder)
    return folder


def stop_in(folder, *before):
    return debug(folder / "main", *before, *STOP, XDG_CACHE_HOME=folder.parent / "cache")[-1]


def test_an_edit_without_a_rebuild_names_no_parameter_wrongly(project):
    source, built = project / "Main.hs", (project / "main").stat().st_mtime
    source.write_text(SOURCE.replace("clamp lo hi", "clamp hi lo"))
    os.utime(source, (built + 5, built + 5))
    stop = stop_in(project)
    assert "clamp (arg1=1, arg2=9" in stop
    assert "Source file is more recent than executable" in stop
    source.write_text(SOURCE)
    os.utime(source, (built - 5, built - 5))
    assert RIGHT in stop_in(project)


def test_a_project_that_has_moved_keeps_its_fields(project):
    assert RIGHT in stop_in(project)
    assert RIGHT in stop_in(shutil.move(project, project.with_name("moved")))


def test_the_cache_may_go_during_a_session(project):
    entries = f"{project.parent}/cache/fun-gdb/*"
    assert RIGHT in stop_in(project, f"shell truncate -s 0 {entries}")
    assert RIGHT in stop_in(project, f"shell rm {entries}")


def test_interrupted_indexing_says_what_to_do(project):
    # The interrupt comes once, as the cache is searched for the index.
    interrupt = (
        "python import sys, signal; left = [signal.SIGINT]; sys.addaudithook("
        "lambda event, words: event == 'open' and '.index' in str(words[0]) and left"
        " and signal.raise_signal(left.pop()))"
    )
    load = f"file {project}/main"
    cache = project.parent / "cache"
    _, (_, first, _, _, stop) = session([], interrupt, load, load, *STOP, XDG_CACHE_HOME=cache)
    assert "indexing was interrupted; to get its source names, load it again" in first
    assert RIGHT in stop
