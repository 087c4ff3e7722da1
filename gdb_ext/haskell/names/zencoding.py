"""GHC's Z-encoding, which spells any Haskell name with letters and digits."""

import re
import sys

_ESCAPES = {
    **{
        "z" + code: char
        for code, char in zip("zabcdeghilmnpqrstuv", "z&|^$=>#.<-!+'\\/*_%", strict=True)
    },
    **{"Z" + code: char for code, char in zip("ZLRMNC", "Z()[]:", strict=True)},
}
_CODES = {char: code for code, char in _ESCAPES.items()}
_ESCAPE = re.compile(r"z([0-9][0-9a-f]{0,6})U|Z([0-9]{1,3})([THS])|[zZ].?")
_TUPLE = re.compile(r"\((,*)\)|\(#(,+)#\)")


def z_decode(encoded: str) -> str | None:
    """Return the name that `encoded` spells, or None if it is not Z-encoded."""
    if "zz" not in encoded:  # Then every z starts an escape, and most names have only these.
        encoded = encoded.replace("zd", "$").replace("zu", "_").replace("zi", ".")
    if "z" not in encoded and "Z" not in encoded:
        return encoded
    parts, at = list[str](), 0
    for escape in _ESCAPE.finditer(encoded):
        text = _decode_escape(escape)
        if text is None:
            return None
        parts += encoded[at : escape.start()], text
        at = escape.end()
    return "".join(parts) + encoded[at:]


def z_encode(name: str) -> str:
    if tuple_name := _TUPLE.fullmatch(name):
        commas = name.count(",")
        arity = commas + 1 if commas else 0
        return f"Z{arity}{'H' if tuple_name[2] else 'T'}"
    return "".join(map(_encode_character, name))


def _encode_character(char: str) -> str:
    if char in _CODES:
        return _CODES[char]
    if char.isascii() and char.isalnum():
        return char
    digits = f"{ord(char):x}"
    return f"z{'' if digits[0].isdigit() else 0}{digits}U"


def _decode_escape(match: re.Match[str]) -> str | None:
    if match.lastindex is None:
        return _ESCAPES.get(match[0])
    if match[1]:
        code = int(match[1], 16)
        return chr(code) if code <= sys.maxunicode else None
    arity, kind = int(match[2]), match[3]
    separators = ("|" if kind == "S" else ",") * (arity - 1)
    if kind == "T":
        return f"({separators})"
    return "(# #)" if arity == 1 else f"(#{separators}#)"
