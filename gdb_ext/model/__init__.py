"""What the languages and the front ends exchange: programs, memory, frames, threads and values.

Start with language.py, the interface that each language offers. Each other file is named after what
it describes, except that c_unwinder.py and rowless_frames.py unwind C for every language.
"""
