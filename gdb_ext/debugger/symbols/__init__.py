"""Gets our names and lines into gdb, and keeps breakpoints right. Start with handover.py."""
