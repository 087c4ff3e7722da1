"""What linking needs to know of AArch64."""
