"""Every transcript in the docs shows what the commands really print."""

import re

import pytest

from tests.support.building import ROOT
from tests.support.transcripts import assert_reads_as, exchanges, replay, shell

pytestmark = pytest.mark.gdb

PAGES = {path.stem: path.read_text() for path in sorted((ROOT / "docs").glob("*.md"))}
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)


def transcripts():
    """Each transcript, by its page and number. A block that does not start one continues one."""
    found = {}
    for page, text in PAGES.items():
        blocks = "".join(block for kind, block in BLOCK.findall(text) if kind == "console")
        for number, transcript in enumerate(re.split(r"(?m)^(?=\$ cd )", blocks)[1:], start=1):
            found[f"{page}-{number}"] = transcript
    return found


@pytest.mark.parametrize("name", transcripts())
def test_a_transcript(name, tmp_path):
    transcript = transcripts()[name]
    for output, (_, _, shown) in zip(
        replay(transcript, tmp_path), exchanges(transcript), strict=True
    ):
        assert_reads_as(output, shown)


def test_no_transcript_is_left_out():
    for page, text in PAGES.items():
        blocks = BLOCK.findall(text)
        with_prompts = [(kind, block) for kind, block in blocks if exchanges(block)]
        assert all(kind == "console" for kind, _ in with_prompts), page
        assert not with_prompts or with_prompts[0][1].startswith("$ cd "), page


def test_the_readme_shows_the_demo():
    (shown,) = re.findall(r"With fun-gdb:\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    before, _, after = shell("examples/demo.sh", ROOT).partition("With fun-gdb:\n")
    assert "checksum" in before
    assert "checkout" not in before
    assert_reads_as(after, shown + "...\n")
