"""Clients for the two protocols by which editors drive gdb."""

import contextlib
import functools
import json
import os
import re
import select
import subprocess

import pytest
from pygdbmi.gdbmiparser import parse_response

from tests.support.building import commands, toolchain
from tests.support.debugging import LOAD, SOURCE, assert_no_traceback, environment, gdb_program

_PATIENCE = int(os.environ.get("PATIENCE", 120))


class _Client:
    def __init__(self, process):
        self.process = process
        self._unread = b""

    def _send(self, data):
        self.process.stdin.write(data)

    def _fill(self):
        assert select.select([self.process.stdout], [], [], _PATIENCE)[0], "gdb does not answer"
        data = os.read(self.process.stdout.fileno(), 1 << 16)
        assert data, "gdb has ended"
        self._unread += data

    def _take(self, size):
        while len(self._unread) < size:
            self._fill()
        taken, self._unread = self._unread[:size], self._unread[size:]
        return taken

    def _line(self):
        while b"\n" not in self._unread:
            self._fill()
        return self._take(self._unread.index(b"\n") + 1).decode().rstrip("\r\n")


class MiClient(_Client):
    def __init__(self, process):
        super().__init__(process)
        self.stops = []
        self.console = ""

    def _record(self):
        line = self._line()
        assert_no_traceback(line)
        record = parse_response(line)
        assert record["type"] != "output", f"not an MI record: {line}"
        if record["message"] == "stopped":
            self.stops.append(record["payload"])
        if record["type"] == "console":
            self.console += record["payload"]
        return record

    def ask(self, command):
        self._send(f"7{command}\n".encode())
        while (record := self._record())["type"] != "result" or record["token"] != 7:
            pass
        assert record["message"] != "error", record
        return record["payload"]

    def resume(self, command):
        """The one stop that the command leads to."""
        assert not self.stops
        self.ask(command)
        return self.await_stop()

    def await_stop(self):
        while not self.stops:
            self._record()
        threads = self.ask("-thread-info")["threads"]
        assert all(thread["state"] == "stopped" for thread in threads)
        (stop,), self.stops = self.stops, []
        return stop


class DapClient(_Client):
    def __init__(self, process):
        super().__init__(process)
        self.events = []
        self._count = 0

    def _message(self):
        header = self._line() + self._line()
        assert re.fullmatch(r"Content-Length: \d+", header), header
        text = self._take(int(header.split()[1])).decode()
        assert_no_traceback(text)
        message = json.loads(text)
        if message["type"] == "event":
            self.events.append(message)
        return message

    def tell(self, command, **arguments):
        self._count += 1
        request = {"seq": self._count, "type": "request", "command": command}
        body = json.dumps({**request, "arguments": arguments}).encode()
        self._send(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))

    def _response(self, command, arguments):
        self.tell(command, **arguments)
        while (message := self._message()).get("request_seq") != self._count:
            pass
        return message

    def ask(self, command, **arguments):
        message = self._response(command, arguments)
        assert message["success"], message
        return message.get("body")

    def refusal(self, command, **arguments):
        """The message with which the request fails."""
        message = self._response(command, arguments)
        assert not message["success"], message
        return message["message"]

    def bodies(self, event):
        return [message["body"] for message in self.events if message["event"] == event]

    def await_event(self, event):
        """The body of the latest such event, once there is one."""
        while not any(message["event"] == event for message in self.events):
            self._message()
        return [message.get("body") for message in self.events if message["event"] == event][-1]

    def await_output(self, text):
        """gdb's output comes through a pipe, so it may follow the event of its stop."""
        while text not in "".join(body["output"] for body in self.bodies("output")):
            self._message()

    def resume(self, command, **arguments):
        """The one stop that the request leads to."""
        earlier = len(self.bodies("stopped"))
        self.ask(command, **arguments)
        while len(self.bodies("stopped")) == earlier:
            self._message()
        self.ask("threads")
        (stop,) = self.bodies("stopped")[earlier:]
        return stop


class Editor:
    """Asks a DAP server what an editor does, and keeps the latest stop and its stack."""

    def __init__(self, client, built):
        self.client, self.built = client, built

    def set_breakpoints(self, **by_mark):
        """Replace the breakpoints of the file that has these marks, or else of Main.hs."""
        file = next((self.built.at(mark).partition(":")[0] for mark in by_mark), "Main.hs")
        places = [{"line": self.built.line(mark), **more} for mark, more in by_mark.items()]
        source = {"path": str(self.built.folder / file)}
        return self.client.ask("setBreakpoints", source=source, breakpoints=places)["breakpoints"]

    def start(self, *arguments, **options):
        self.thread = 1
        self.client.tell("launch", program=str(self.built.binary), args=arguments, **options)
        self.client.ask("configurationDone")

    def launch(self, *arguments, filters=(), **by_mark):
        """Start the program, and wait for its first stop."""
        self.client.ask("setExceptionBreakpoints", filters=filters)
        self.set_breakpoints(**by_mark)
        self.start(*arguments)
        self._stopped(self.client.await_event("stopped"))

    def press(self, request):
        self._stopped(self.client.resume(request, threadId=self.thread))

    def pause_until(self, activity, function="Main.stay"):
        """Pause and continue, until the thread of the stop is doing this in that function."""
        for _ in range(100):
            self.press("pause")
            if activity in self.threads()[self.thread] and function in self.top["name"]:
                return
            self.client.ask("continue", threadId=self.thread)
        pytest.fail(f"no pause was in {function}: {self.threads()} {self.frames}")

    def _stopped(self, stop):
        self.stop, self.thread = stop, stop["threadId"]
        self.frames = self.client.ask("stackTrace", threadId=self.thread)["stackFrames"]
        self.top = self.frames[0]

    @property
    def place(self):
        """The stop's reason, and the top frame's name and mark."""
        line = f"{self.top['source']['name']}:{self.top['line']}"
        return self.stop["reason"], self.top["name"], self.built.mark_of(line)

    def threads(self):
        return {thread["id"]: thread["name"] for thread in self.client.ask("threads")["threads"]}

    def scopes(self, frame=None):
        scopes = self.client.ask("scopes", frameId=(frame or self.top)["id"])["scopes"]
        return {scope["name"]: scope for scope in scopes}

    def parts(self, parent):
        answer = self.client.ask("variables", variablesReference=parent["variablesReference"])
        return {part["name"]: part for part in answer["variables"]}

    def variables(self):
        scopes = self.scopes().values()
        return {name: part for scope in scopes for name, part in self.parts(scope).items()}

    def console(self, line):
        answer = self.client.ask(
            "evaluate", expression=line, context="repl", frameId=self.top["id"]
        )
        return answer["result"]

    def logged(self):
        """The messages that start with `logged`."""
        outputs = (body["output"] for body in self.client.bodies("output"))
        return [output for output in outputs if output.startswith("logged")]


@contextlib.contextmanager
def _gdb(interpreter, *words, start=None, **variables):
    command = [*(start or [gdb_program(), "-iex", LOAD]), "-nx", "-q"]
    command += [f"--interpreter={interpreter}", "-iex", "set python print-stack full", *words]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command, env=environment(**variables), **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def mi(built, *settings, words=(), **variables):
    """The program's own output is kept out of the stream, as an editor's terminal does."""
    with _gdb("mi", *words, **variables) as process:
        client = MiClient(process)
        for command in (*settings, "-enable-pretty-printing", "-exec-arguments >/dev/null"):
            client.ask(command)
        client.ask(f'-file-exec-and-symbols "{built.binary}"')
        yield client


@functools.cache
def _has_dap(gdb):
    probe = [gdb, "-nx", "-batch", "-ex", "python import gdb.dap"]
    return not subprocess.run(probe, capture_output=True).returncode


def gdb_with_dap():
    """The gdb of this run if it has a DAP server, or else the newest."""
    return gdb_program() if _has_dap(gdb_program()) else toolchain("gdb-newest")


@contextlib.contextmanager
def dap(adapter="gdb", from_gdbinit=False, **variables):
    """Start `fun-gdb`, or else gdb with the line for ~/.gdbinit. `GDB=` chooses the gdb."""
    gdb = variables.get("GDB") or gdb_program()
    if not _has_dap(gdb):
        pytest.skip("this gdb has no DAP server")
    start = [gdb, "-iex", SOURCE] if from_gdbinit else [commands() / "fun-gdb"]
    with _gdb("dap", start=start, **variables) as process:
        client = DapClient(process)
        client.capabilities = client.ask("initialize", adapterID=adapter)
        yield client
