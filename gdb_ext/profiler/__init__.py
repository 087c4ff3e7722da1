"""Takes samples of a live process, counts them, and writes the profile. Start with recording.py."""
