"""What reading or running a process needs to know of AArch64. Start with backend.py."""
