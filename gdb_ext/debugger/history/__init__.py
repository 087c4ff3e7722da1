"""Stepping backwards, traces, and the catchpoint for NaN. Start with travel.py or traces.py."""
