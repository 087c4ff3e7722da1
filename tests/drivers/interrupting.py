"""Sourced by gdb. Sends it the signal of Ctrl-C at a chosen point of the next command."""

import os
import signal
import sys


def interrupt_in(function, calls):
    """Send SIGINT once a Python function of that name has made some calls to built-in ones."""

    def count(frame, event, argument):
        nonlocal calls
        if event == "c_call" and frame.f_code.co_name == function:
            calls -= 1
            if not calls:
                sys.setprofile(None)
                os.kill(os.getpid(), signal.SIGINT)

    sys.setprofile(count)
