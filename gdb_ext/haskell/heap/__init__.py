"""The whole of GHC's heap: its roots, its objects and its usual leaks. Start with access.py."""
