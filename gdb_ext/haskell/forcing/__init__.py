"""Evaluates thunks in a sandbox, and never in the process. Start with inspector.py."""
