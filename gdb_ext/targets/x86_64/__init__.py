"""What reading or running a process needs to know of x86-64. All of it is in backend.py."""
