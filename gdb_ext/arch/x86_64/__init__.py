"""The x86-64 processor: its registers and conventions, and a decoder of its instructions.

Start with description.py.
"""
