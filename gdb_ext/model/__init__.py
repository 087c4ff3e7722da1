"""What the languages and the front ends exchange: programs, memory, frames, threads and values.

Start with language.py, the interface that each language offers.
"""
