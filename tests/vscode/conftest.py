import json
import os
import re
import secrets
import shutil
import signal
import subprocess

import pytest

from tests.install.test_dap_launch import cache_with_plugins
from tests.support.building import BUILDS, ROOT, missing, run, toolchain
from tests.support.debugging import environment
from tests.support.projects import Workplace

SETTINGS = {
    "telemetry.telemetryLevel": "off",
    "update.mode": "none",
    "extensions.autoCheckUpdates": False,
    "extensions.autoUpdate": False,
    "extensions.ignoreRecommendations": True,
    "workbench.enableExperiments": False,
    "workbench.settings.enableNaturalLanguageSearch": False,
    "json.schemaDownload.enable": False,
    "npm.fetchOnlinePackageInfo": False,
    "chat.disableAIFeatures": True,
    "git.enabled": False,
    "workbench.startupEditor": "none",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.colorTheme": "Default Light Modern",
    "editor.minimap.enabled": False,
    "editor.stickyScroll.enabled": False,
    "breadcrumbs.enabled": False,
    "debug.toolBarLocation": "docked",
    "terminal.integrated.gpuAcceleration": "off",  # Its text is then in the page.
}
_BROWSER_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """The address and password of a code-server that has the packaged extension."""
    package = ROOT / "editors/vscode/fun-gdb.vsix"
    if not package.exists():
        missing("run `make vsix` first")
    home = tmp_path_factory.mktemp("code-server")
    gdb = os.environ.get("GDB") or toolchain("gdb-newest")
    for scope, settings in (("User", SETTINGS), ("Machine", {"fun-gdb.gdbPath": str(gdb)})):
        (home / "data" / scope).mkdir(parents=True)
        (home / "data" / scope / "settings.json").write_text(json.dumps(settings))
    password = secrets.token_hex()
    (home / "config.yaml").write_text(f'auth: password\npassword: "{password}"\n')
    command = [toolchain("code-server"), "--config", home / "config.yaml"]
    command += ["--user-data-dir", home / "data", "--extensions-dir", home / "extensions"]
    # conda-forge's script takes `node` from PATH, and needs the one that lies beside it.
    offline = Workplace(home, "9.6").variables  # With these, cabal uses no network.
    variables = environment(
        PATH=f"{toolchain('code-server').parent}{os.pathsep}{offline['PATH']}",
        CABAL_DIR=offline["CABAL_DIR"],
        XDG_CACHE_HOME=cache_with_plugins(home),
        XDG_DATA_HOME=home,
        EXTENSIONS_GALLERY="{}",
        SHELL="/bin/sh",
        VSCODE_CLI="1",  # Without this, a login shell gives the extension another PATH.
    )
    run([*command, "--install-extension", package], env=variables)
    command += ["--bind-addr", "127.0.0.1:0", "--disable-telemetry", "--disable-update-check"]
    command += ["--disable-workspace-trust", "--disable-proxy"]
    with subprocess.Popen(
        command, env=variables, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        try:
            found = (re.search(r"listening on (http://127\S+)", line) for line in process.stdout)
            address = next(filter(None, found))[1]
            with subprocess.Popen(["cat"], stdin=process.stdout, stdout=subprocess.DEVNULL):
                yield address, password
                os.killpg(process.pid, signal.SIGKILL)
        finally:
            process.kill()


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or missing("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_BROWSER_FLAGS)


@pytest.fixture
def vscode(server, browser, request):
    """A window. Its last picture is left in build/tests/vscode."""
    from tests.vscode.window import Window

    address, password = server
    context = browser.new_context(viewport={"width": 1100, "height": 640})
    context.route(lambda url: not url.startswith(address), lambda route: route.abort())
    context.request.post(f"{address}login", form={"password": password})
    window = Window(context.new_page(), address, BUILDS / "vscode" / f"{request.node.name}.png")
    yield window
    window.close()
    context.close()
