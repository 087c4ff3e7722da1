"""Follows values through GHC's x86-64 code. Start with backend.py."""
