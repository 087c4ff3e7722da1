"""The structures of GHC's runtime system in memory. Start with layout.py."""
