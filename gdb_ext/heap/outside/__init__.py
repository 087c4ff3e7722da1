"""Memory outside the language's heap: C's `malloc`, and stacks. Start with accounting.py."""
