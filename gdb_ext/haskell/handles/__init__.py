"""Handles and sockets: which are open, what holds them, and whether they pile up.

Start with piles.py.
"""
