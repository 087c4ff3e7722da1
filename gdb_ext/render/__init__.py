"""Turns the model's plain data into text. Nothing parses that text again.

Start with backtrace.py or value.py.
"""
