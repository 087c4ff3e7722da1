"""A debug build's history, traces and the origins of its thunks. Start with access.py."""
