"""`hs watch`: follows mutable variables, and tells their writes. Start with tracker.py."""
