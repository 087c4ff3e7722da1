"""AArch64: its registers, and a decoder for the few instructions that shared code asks about."""
