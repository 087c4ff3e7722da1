"""Stops a main thread that sleeps in a call, as a pause does when it loses the race to the call.

    interrupt_call.py PID CASE

It prints the thread's line of /proc/PID/syscall before and, if the thread sleeps again, after.
"""

import ctypes
import signal
import sys
import time

from gdb_ext.targets import ptrace
from gdb_ext.targets.live import LiveProcess
from gdb_ext.targets.pausing.restarts import Restarts

pid, case = int(sys.argv[1]), sys.argv[2]
process = LiveProcess(pid, print)
process.memory_file()
restarts = Restarts(process.tasks, process.sleepers)


def next_stop():
    while not (stop := ptrace.stop_of(pid)):
        time.sleep(0.001)
    return stop


def send_handled_signal():
    ctypes.CDLL(None).tgkill(pid, pid, signal.SIGUSR1)


print(process.tasks.read(pid, "syscall").decode(), end="")
if case == "seen":
    process.sleepers.sleep_of(pid)
ptrace.seize(pid)
if case == "after-handler":
    send_handled_signal()
    ptrace.request(ptrace.SYSCALL, pid, None, next_stop().delivered)
    next_stop()  # The handler makes no call but rt_sigreturn.
    ptrace.interrupt(pid)
    ptrace.request(ptrace.CONT, pid, None, 0)
else:
    ptrace.interrupt(pid)
stop = next_stop()
restarts.repair(stop)
if case == "before-handler":
    send_handled_signal()
is_followed = restarts.reenter(stop)
if case in ("seen", "unseen"):
    while process.state(pid) == "R":
        time.sleep(0.001)
    print(process.tasks.read(pid, "syscall").decode(), end="")
else:
    stop = next_stop()
    if is_followed:
        restarts.repair(stop)
    ptrace.detach(stop)
