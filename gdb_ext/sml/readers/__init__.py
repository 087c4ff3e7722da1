"""Reads the tables and source names that MLton writes. Start with runtime_tables.py."""
