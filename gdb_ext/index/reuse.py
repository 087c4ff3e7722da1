"""Finds out whether work that was done for an earlier binary still holds for this one.

Such work is cached under a digest of its plain inputs. Whatever else it has looked at, such as a
source file, is listed with it as a *question* and its answer. The work holds if every question
still has the same answer.
"""

from __future__ import annotations

import marshal
from collections.abc import Callable, Mapping
from hashlib import blake2b
from typing import Any

from gdb_ext.index import cache

# Questions and answers are what `marshal` carries: a named tuple will not do.
Question = tuple[Any, ...]
Answerer = Callable[[Question], Any]
Answers = dict[Question, Any]
# By a cheap question: its answer, and the costly answers that hold for as long as that does.
CostlyAnswers = dict[Question, tuple[Any, Answers]]

# This version writes equal values as equal bytes, and every Python reads it.
_MARSHAL_VERSION = 2


class Inquiry:
    """Records the questions that one piece of work depends on."""

    def __init__(self, answer: Answerer) -> None:
        self.answers: Answers = {}
        self.costly: CostlyAnswers = {}
        self._answer = answer

    def ask(self, *question: Any) -> Any:
        if question not in self.answers:
            self.answers[question] = self._answer(question)
        return self.answers[question]

    def ask_costly(self, question: Question, unless_same: Question) -> Any:
        """Ask a question that need not be asked again while another keeps its answer."""
        _, answers = self.costly.setdefault(unless_same, (self._answer(unless_same), {}))
        answers[question] = self._answer(question)
        return answers[question]


class AskedSet:
    """A set whose members are found by asking a question about each."""

    def __init__(self, inquiry: Inquiry, *question: Any) -> None:
        self._inquiry = inquiry
        self._question = question

    def __contains__(self, member: object) -> bool:
        return bool(self._inquiry.ask(*self._question, member))


def still_hold(answers: Mapping[Question, Any], answer: Answerer) -> bool:
    return all(answer(question) == earlier for question, earlier in answers.items())


def checked(costly: CostlyAnswers, answer: Answerer) -> CostlyAnswers | None:
    """Return the same with today's cheap answers; None if a costly answer has changed."""
    renewed = {}
    for cheap, (earlier, answers) in costly.items():
        if answer(cheap) != earlier and not still_hold(answers, answer):
            return None
        renewed[cheap] = answer(cheap), answers
    return renewed


def digest(*values: Any) -> str:
    """Return a name for some values, none of which may be a set."""
    return blake2b(marshal.dumps(values, _MARSHAL_VERSION), digest_size=16).hexdigest()


def name_for(suffix: str, *inputs: Any) -> str:
    """Return the name in the cache for what this version of our code makes of some inputs."""
    return f"{digest(cache.code_stamp(), *inputs)}.{suffix}"


def remember(name: str, value: Any) -> None:
    cache.store(name, marshal.dumps(value, _MARSHAL_VERSION))


def recall(name: str) -> Any:
    """Return what `remember` was given, or None if that is lost."""
    data = cache.load(name)
    return None if data is None else marshal.loads(data)
