"""Sourced into gdb: replaces `run`, as qemu's stub cannot start a program. Set EMULATOR first."""

import atexit
import contextlib
import os
import shlex
import subprocess
import tempfile

import gdb

FOLDER = tempfile.TemporaryDirectory(prefix="qemu-")
LISTENING = "00010000"  # The flags of a Unix socket in /proc/net/unix.


def is_listening(path):
    with open("/proc/net/unix") as sockets:
        return any(LISTENING in line and line.rstrip().endswith(path) for line in sockets)


def end(qemu):
    """qemu says that it has been told to exit, and must not be cut off in that line."""
    with contextlib.suppress(subprocess.TimeoutExpired):
        qemu.wait(5)
    qemu.kill()


class EmulatedRun(gdb.Command):
    def __init__(self):
        super().__init__("run", gdb.COMMAND_RUNNING)
        self.arguments, self.runs = "", 0

    def invoke(self, arguments, from_tty):
        if gdb.selected_inferior().pid:
            gdb.execute("kill", to_string=True)
        self.arguments, self.runs = arguments or self.arguments, self.runs + 1
        path = os.path.join(FOLDER.name, str(self.runs))
        command = shlex.join([EMULATOR, "-g", path, gdb.current_progspace().filename])  # noqa: F821
        qemu = subprocess.Popen(f"exec {command} {self.arguments}", shell=True)
        atexit.register(end, qemu)
        while qemu.poll() is None and not is_listening(path):
            os.sched_yield()
        with gdb.with_parameter("suppress-cli-notifications", True):  # Of the stop in ld.so.
            gdb.execute(f"target remote {path}", to_string=True)
        gdb.execute("continue")


EmulatedRun()
