"""Readers of Haskell source text: its layout, bindings, statements and data types."""
