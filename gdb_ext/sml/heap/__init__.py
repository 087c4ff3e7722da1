"""The whole of MLton's heap. Start with access.py."""
