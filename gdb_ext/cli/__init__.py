"""The fun-gdb and fun-inspect programs."""
