"""What gdb's own commands show: frames, values and threads. Start with unwinder.py.

A *parked* thread is a language's thread that no OS thread is running.
"""
