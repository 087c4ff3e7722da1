"""Carries out the steps that a language plans. Start with controller.py.

A *trap* is a breakpoint or watchpoint of ours, which the user never sees.
"""
