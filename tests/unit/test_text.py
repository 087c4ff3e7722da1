"""Text that is hard to print."""

import json
from collections import Counter
from xml.etree import ElementTree

from gdb_ext.haskell.values import literals
from gdb_ext.model.profile import Activity, ProfileFrame, ProfileStack
from gdb_ext.profiler.counting import Profile
from gdb_ext.profiler.formats import flame_graph, folded, speedscope, summary_lines

SVG = "{http://www.w3.org/2000/svg}"


def test_readable_text_is_not_escaped_but_controls_are():
    assert literals.string(map(ord, "λ\u202e1"), is_cut=True).text == '"λ\\8238\\&1"...'
    assert literals.character(1 << 40).text == f"'\\{1 << 40}'"


def test_integers_beyond_what_python_converts():
    assert literals.integer(10**9000 + 7).text == "1" + "0" * 8999 + "7"
    negative = literals.integer(1 - 10**9000)
    assert (negative.text, negative.precedence) == ("-" + "9" * 9000, 6)


def test_names_stay_text_in_every_format():
    name = '</text><script>"&;\x1b[2J\udcff]]>'
    profile = Profile(Counter(), 100, {}, print)
    profile.stacks[
        ProfileStack((ProfileFrame(name, None, Activity.LANGUAGE),), Activity.LANGUAGE)
    ] = 1
    profile.count = 1
    shown = '</text><script>"&;\\x1b[2J\\xff]]>'
    picture = ElementTree.fromstring(flame_graph(profile, name).encode())
    assert len(list(picture.iter(SVG + "script"))) == 1
    assert [text.text for text in picture.iter(SVG + "text")].count(shown) == 2
    assert folded(profile) == shown.replace(";", "\\x3b") + " 1\n"
    assert json.loads(speedscope(profile, name))["shared"]["frames"] == [{"name": shown}]
    assert f" 100.0%  100.0%  {shown}" in summary_lines(profile, 5)
