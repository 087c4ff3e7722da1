"""Exceptions at the instant that they are raised. Start with raises.py."""
