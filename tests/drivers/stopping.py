"""Sourced into gdb: stops a program at arbitrary instructions, and prints each backtrace."""

import json
import os
import random
import signal
import threading

import gdb


def frame_names():
    found, frame = [], gdb.newest_frame()
    while frame is not None:
        # Without their debug files, the system's libraries have unnamed functions of their own.
        is_system = frame.name() is None and frame.pc() > 1 << 46
        found.append("<system>" if is_system else frame.name() or "??")
        frame = frame.older()
    return found


def single_step(count):
    for _ in range(count):
        gdb.execute("stepi", to_string=True)
        print("trace", json.dumps(frame_names()))


def interrupt(seconds):
    """Let the program run for a moment, and say whether it is still there."""
    timer = threading.Timer(seconds, os.kill, (gdb.selected_inferior().pid, signal.SIGURG))
    gdb.execute("handle SIGURG stop nopass", to_string=True)
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCHLD})  # gdb needs that one.
    timer.start()
    signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    gdb.execute("continue", to_string=True)
    timer.cancel()
    timer.join()
    return bool(gdb.selected_inferior().pid)


def stop_anywhere(stops, start, finish):
    """Between the breakpoints `start` and `finish`, running the program as often as it takes."""
    chance = random.Random(1)
    gdb.execute("set suppress-cli-notifications on")
    last = gdb.Breakpoint(finish, internal=True)
    while stops > 0:
        gdb.Breakpoint(start, internal=True, temporary=True)
        gdb.execute("run", to_string=True)
        hits = last.hit_count
        while stops > 0 and interrupt(chance.uniform(0.0005, 0.004)) and last.hit_count == hits:
            gdb.execute("thread 1", to_string=True)
            print("trace", json.dumps(frame_names()))
            single_step(2)
            stops -= 3
