"""Haskell source text with only its code left, at the lines and columns that GHC counts."""

import hashlib
import re

from gdb_ext.index.source_files import TAB_WIDTH, read_lines, split_lines
from gdb_ext.text import decode, encode

_NOT_CODE = re.compile(
    r"""
      (?P<nested>\{-)
    | (?<![!#$%&*+./<=>?@\\^|~:-])--+(?![!#$%&*+./<=>?@\\^|~:]).*
    | (?P<literal>
        \"\"\"(?s:.*?)\"\"\"
      | "(?:[^"\\\n]|\\\s+\\|\\\S)*"?
      | (?<![\w'])'(?:[^'\\\n]|\\.[^'\n]{0,8})'
      | (?<=\[)(?![edtp]\|)(?:[A-Z][\w']*\.)*[a-z][\w']*\|
        (?![\w\ (),:@']{1,80}<-)  # A quasi-quotation, unless it is a list comprehension.
        (?s:.{0,20000}?)\|(?=\])
      )
    | ^\#.*(?:(?<=\\)\n.*)*
    """,
    re.VERBOSE | re.MULTILINE,
)
# Finding the few places where the pattern above could match is faster than trying it everywhere.
_CANDIDATE = re.compile(r"""[{"'#\[-](?:(?<=["'#])|(?<=[{-])(?=-)|(?<=\[)(?=[A-Za-z]))""")
_COMMENT_BRACKET = re.compile(r"\{-|-\}")
_NOT_NEWLINE = re.compile(r"[^\n]")


def is_literate(path: str) -> bool:
    return path.endswith(".lhs")


def read_haskell(path: str) -> list[str] | None:
    """Return a file's lines with tabs expanded, or None if it cannot be read."""
    lines = read_lines(path)
    return None if lines is None else _expand_tabs(lines, is_literate(path))


def split_haskell(raw: bytes, literate: bool) -> list[str]:
    """Return the lines of a file's contents, with tabs expanded."""
    return _expand_tabs(split_lines(raw), literate)


def _expand_tabs(lines: list[str], literate: bool) -> list[str]:
    return [
        _expand_literate_tabs(line) if literate else line.expandtabs(TAB_WIDTH) for line in lines
    ]


def _expand_literate_tabs(line: str) -> str:
    """Expand the tabs of a line that starts with `>`, counting bytes, as GHC's unlit does."""
    if line.startswith(">"):
        return decode(encode(line).expandtabs(TAB_WIDTH))
    return line.expandtabs(TAB_WIDTH)


def code_only(lines: list[str], literate: bool) -> str:
    """Return the code alone. Comments and prose become spaces, and a literal becomes zeros."""
    if literate:
        lines = _unlit(lines)
    text = "\n".join(lines)
    parts, position = [], 0
    while match := _next_not_code(text, position):
        end = comment_end(text, match.start()) if match["nested"] else match.end()
        hidden = text[match.start() : end]
        if match["literal"]:
            first, newline, rest = hidden.partition("\n")
            blank = "0" * len(first) + newline + _NOT_NEWLINE.sub(" ", rest)
        else:
            blank = _NOT_NEWLINE.sub(" ", hidden) if "\n" in hidden else " " * len(hidden)
        parts += [text[position : match.start()], blank]
        position = end
    return "".join(parts) + text[position:]


def code_digest(lines: list[str], literate: bool) -> str:
    """Return a hash of the code and its positions. Comments and strings do not count."""
    code = "\n".join(line.rstrip() for line in code_only(lines, literate).split("\n"))
    return hashlib.sha256(encode(code.rstrip())).hexdigest()[:32]


def _next_not_code(text: str, position: int) -> re.Match[str] | None:
    for candidate in _CANDIDATE.finditer(text, position):
        if match := _NOT_CODE.match(text, candidate.start() + (candidate[0] == "[")):
            return match
    return None


def comment_end(text: str, start: int) -> int:
    """Return the offset after the `{- -}` comment that opens at `start`. Such comments nest."""
    depth = 0
    for bracket in _COMMENT_BRACKET.finditer(text, start):
        depth += 1 if bracket[0] == "{-" else -1
        if not depth:
            return bracket.end()
    return len(text)


def _unlit(lines: list[str]) -> list[str]:
    code, inside = [], False
    for line in lines:
        if line.startswith(("\\begin{code}", "\\end{code}")):
            inside = line.startswith("\\begin")
            code.append("")
        elif inside:
            code.append(line)
        else:
            code.append(" " + line[1:] if line.startswith(">") else "")
    return code
