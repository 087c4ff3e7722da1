"""Follows the variables of a module that has no probes through GHC's dumps, into its assembly.

annotating.py joins what the other files find into one record. A *binder* is a variable of Core,
such as `count_a1Np`, and a *local* is a variable of Cmm, known by its *unique*: the part after the
underscore. A *note* is a source span in either.
"""
