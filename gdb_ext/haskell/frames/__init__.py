"""From a thread's registers to the frames that the user sees. Start with unwinder.py."""
