"""What linking needs to know of x86-64."""
