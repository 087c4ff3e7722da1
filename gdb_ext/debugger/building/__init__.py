"""`fun-debug` within gdb: loading its program, and building that again. Start with builds.py."""
