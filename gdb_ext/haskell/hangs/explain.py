"""Explains a hang in plain sentences, keeping what is known apart from what is inferred."""

from __future__ import annotations

import pkgutil
from importlib import import_module

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.crashes.deaths import deaths, sent_signal
from gdb_ext.haskell.hangs import diagnoses
from gdb_ext.haskell.threads.thread import Threads
from gdb_ext.model.threads import Cause

# They are loaded with this module, which is before the process is paused.
_DIAGNOSES = sorted(
    (
        import_module(f"{diagnoses.__name__}.{module.name}")
        for module in pkgutil.iter_modules(diagnoses.__path__)
    ),
    key=lambda diagnosis: diagnosis.RANK,
)


def explain(threads: Threads) -> list[Cause]:
    """Return why the process is dying or, if it is not, what is wrong and what threads wait for."""
    if fatal := deaths(threads):
        return [cause._replace(is_problem=True) for cause in fatal]
    causes = [cause._replace(is_problem=True) for cause in sent_signal(threads)]
    for diagnosis in _DIAGNOSES:
        try:
            for cause in diagnosis.find(threads):
                causes.append(cause)
        except BadDataError as error:
            threads.problems.append(str(error))
    return sorted(causes, key=lambda cause: not cause.is_problem)
