"""The recipe of docs/editors.md, in a real Neovim.

Neither Debian nor conda-forge has nvim-dap, so $NVIM_DAP must name a checkout of it.
"""

import json
import os
import re

import pytest

from tests.support.building import ROOT, commands, run, toolchain, with_variables
from tests.support.debugging import environment
from tests.support.editors import gdb_with_dap

pytestmark = [pytest.mark.gdb, pytest.mark.editor]


def test_a_session_in_neovim(tmp_path):
    plugin = os.environ.get("NVIM_DAP") or pytest.skip("$NVIM_DAP is not a checkout of nvim-dap")
    built = with_variables("in_editor", "9.6", "-O0 -threaded")
    (recipe,) = re.findall(r"```lua\n(.*?)```", (ROOT / "docs/editors.md").read_text(), re.S)
    (tmp_path / "init.lua").write_text(recipe)
    command = [toolchain("nvim"), "--headless", "-n", "-i", "NONE", "-u", tmp_path / "init.lua"]
    command += ["--cmd", "lua vim.opt.runtimepath:append(vim.env.NVIM_DAP)"]
    variables = environment(
        PATH=f"{commands()}:{os.environ['PATH']}",
        GDB=gdb_with_dap(),
        NVIM_DAP=os.path.abspath(plugin),
        LINE=built.line("print"),
        REPORT=tmp_path / "seen.json",
        **{f"XDG_{kind}_HOME": tmp_path for kind in ("CONFIG", "DATA", "STATE")},
    )
    run([*command, "-l", ROOT / "tests/drivers/neovim.lua"], built.folder, env=variables)

    seen = json.loads((tmp_path / "seen.json").read_text())
    first, second, paused = seen["stops"]
    assert (first["name"], first["cursor"]) == ("Main.look", built.at("print"))
    assert second["cursor"] == built.at("call")
    assert paused["name"] == "Main.stay" and paused["cursor"].startswith("Main.hs:")
    assert all("Registers" not in stop["scopes"] for stop in seen["stops"])
    assert all(name.startswith("haskell") for name in seen["filters"])
    assert not seen["notices"]
    assert "No source file" not in seen["output"]
