"""From GHC's symbols to source names. Start with demangle.py."""
