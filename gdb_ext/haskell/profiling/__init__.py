"""Sampling for the profiler, and reports on what the optimiser did. Start with sampling.py."""
