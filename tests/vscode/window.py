"""Works a VS Code window as a user does. Each method waits for what it expects to see."""

import json
import os
import re
import time
from urllib.parse import quote

from playwright.sync_api import expect

PATIENCE = 1000 * int(
    os.environ.get("PATIENCE", 120)
)  # Milliseconds, which must be enough for a build.


class Window:
    def __init__(self, page, address, picture):
        self.page = page
        self._address = address
        self._picture = picture
        page.set_default_timeout(PATIENCE)
        expect.set_options(timeout=PATIENCE)
        self.stack = page.locator(".debug-call-stack")
        self.variables = page.locator(".debug-variables")
        self.console = page.locator(".repl")
        self.terminal = page.locator(".terminal-wrapper.active .xterm-rows")
        self.dialog = page.locator(".monaco-dialog-box")
        self.picker = page.locator(".quick-input-widget")
        self.editor = page.locator(".editor-instance .monaco-editor")
        self.inline_values = self.editor.locator(".debug-inline-value")
        self.toolbar = page.get_by_role("button", name=re.compile(r"^(Stop|Disconnect) \("))

    def open(self, folder, file, configuration=None, settings=None):
        if configuration or settings:
            (folder / ".vscode").mkdir()
        if configuration:
            launch = {"configurations": [{"name": "Test", "type": "fun-gdb", **configuration}]}
            (folder / ".vscode/launch.json").write_text(json.dumps(launch))
        if settings:
            (folder / ".vscode/settings.json").write_text(json.dumps(settings))
        self.page.goto(f"{self._address}?folder={quote(str(folder))}")
        self.page.get_by_role("tab", name=re.compile("^Run and Debug")).click()
        self._await_debuggers()
        self.press("Control+p")
        self.picker.locator("input").fill(str(folder / file))
        self.pick((folder / file).name)
        self.editor.locator(".view-line").first.wait_for()
        # F5 picks a debugger by the language of the editor that has the focus.
        expect(self.picker).to_be_hidden()
        self.editor.locator(".view-line").first.click()
        if str(file).endswith("hs"):
            expect(self.page.locator('[id="status.editor.mode"]')).to_contain_text("Haskell")

    def _await_debuggers(self):
        """F5 and F9 do nothing until the extensions have been read. Nor is this command offered."""
        rows, deadline = self.picker.locator(".monaco-list-row"), time.monotonic() + PATIENCE / 1000
        is_offered = False
        while not is_offered:
            assert time.monotonic() < deadline, "no debugger has been registered"
            self.press("F1")
            self.picker.locator("input").fill(">Debug: Start Debugging")
            rows.first.wait_for()
            is_offered = rows.filter(has_text="Debug: Start Debugging").count()
            self.press("Escape")

    def close(self):
        """Keep a picture of the window, and end its session."""
        if self.page.is_closed():
            return
        self.page.screenshot(path=self._picture)
        if self.dialog.is_visible():
            self.press("Escape")
            expect(self.toolbar).to_have_count(0)
        if self.toolbar.count():
            self.stop()
        self.page.close()

    def press(self, key):
        self.page.keyboard.press(key)

    def command(self, name):
        self.press("F1")
        self.picker.locator("input").fill(f">{name}")
        self.pick(name)

    def pick(self, text):
        self.picker.locator(".monaco-list-row", has_text=text).first.click()

    def button(self, name):
        self.page.get_by_role("button", name=re.compile(f"^{name}")).first.click()

    def stop(self):
        self.toolbar.first.click()
        expect(self.toolbar).to_have_count(0)

    def go_to(self, line, column=1):
        self.press("F1")
        self.picker.locator("input").fill(f":{line}:{column}")
        self.pick(f"line {line}")
        position = self.page.locator("#status\\.editor\\.selection")
        expect(position).to_have_text(f"Ln {line}, Col {column}")

    def set_breakpoint(self, line):
        self.go_to(line)
        self.press("F9")
        self.editor.locator(".codicon-debug-breakpoint").first.wait_for()

    def expect_stop(self, function, line):
        """Wait until the stack has that frame, and the editor has gone to its line."""
        frames = self.stack.locator(".stack-frame")
        named = frames.filter(has=self.page.locator(".label", has_text=function))
        expect(named.locator(".line-number").first).to_have_text(re.compile(rf"^{line}\b"))
        expect(self.page.locator("#status\\.editor\\.selection")).to_contain_text(f"Ln {line},")
        self.editor.locator(
            ".debug-top-stack-frame-line, .debug-focused-stack-frame-line"
        ).first.wait_for()

    def expect(self, part):
        return expect(part)

    def complete(self, label):
        """Choose a suggestion. Only words are offered until the language's server has started."""
        suggestions = self.page.locator(".suggest-widget.visible .monaco-list-row")
        for _ in range(500):
            suggestions.first.wait_for()
            if suggestions.filter(has_text=label).count():
                break
            self.press("Escape")
            self.press("Control+Space")
        suggestions.filter(has_text=label).click()

    def type_in_terminal(self, line):
        self.page.locator(".terminal-wrapper.active").click()
        self.page.keyboard.type(line + "\n")

    def hover(self, line, column):
        """Return the debugger's hover for a place in the file."""
        self.go_to(line, column)
        self.command("Debug: Show Hover")
        return self.page.locator(".debug-hover-widget")
