"""Readers of Haskell source text: layout, bindings, statements and types. Start with parsed.py."""
