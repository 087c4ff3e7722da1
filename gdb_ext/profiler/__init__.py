"""Takes samples of a live process, and writes the profile's formats. Start with recording.py."""
