"""What gdb holds for a source variable, which our printer then reads.

gdb works out conditions and `x.field` without asking us, so each variable has a C type:

- A number is a copy of that number, widened to a word. If it is not evaluated, it holds the
  variable's word and counts as optimised out: a condition then fails, rather than guess.
- Anything else is a structure. Its first member, which has no name, is the variable's word. The
  others are its record fields, each of one of these kinds again.

A variable's word is its pointer or, where the frame lacks it, a request to look further. Either has
a stamp (see stamps.py). No variable has an address, since any number of others may share its box.
"""

from __future__ import annotations

import json
from enum import Enum
from functools import lru_cache
from typing import NamedTuple

from gdb_ext.haskell.readers.debug_fun import Type, as_type
from gdb_ext.index.schema import POINTER_BITS
from gdb_ext.model.variables import FINGERPRINT_BITS, KEY_PREFIX

# A request also has the variable's number in its module, and the fingerprint of the frame.
REQUEST = 1 << POINTER_BITS - 1
MAX_VARIABLES = REQUEST >> FINGERPRINT_BITS


class Form(str, Enum):
    NUMBER = "number"
    STRUCTURE = "structure"
    # A variable that is named by position, and is of several types in one unit. This is a
    # structure of its word, and the number of its type among those that `path` lists.
    POSITIONAL = "positional"


class Key(NamedTuple):
    form: Form
    type: Type  # The type of the whole variable.
    path: tuple[str, ...] = ()  # The labels that lead from the variable to this part.
    is_inferred: bool = False  # Whether the variable's name is inferred.
    own_type: Type = ()  # The type of this part.

    def text(self) -> str:
        return KEY_PREFIX + json.dumps(self, separators=(",", ":"))


@lru_cache(maxsize=1024)
def read_key(text: str) -> Key:
    """Return the key that `Key.text` wrote into the name of a typedef."""
    form, of, path, is_inferred, own_type = json.loads(text.removeprefix(KEY_PREFIX))
    return Key(Form(form), as_type(of), tuple(path), is_inferred, as_type(own_type or of))
