"""A live process or a core dump, read without gdb. Start with live.py or core.py.

backend.py lists what this room needs to know about a processor.
"""
