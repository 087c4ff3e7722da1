"""Standard ML, as MLton compiles it."""
