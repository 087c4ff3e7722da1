"""The structures of MLton's runtime system in memory. Start with layout.py."""
