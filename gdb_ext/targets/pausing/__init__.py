"""Stops threads without changing what their system calls return. Start with pause.py."""
