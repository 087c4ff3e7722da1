"""`hs eval`: compiles an expression in a frame's scope, links it, and runs it in the sandbox.

Start with evaluator.py. helper/ is the Haskell program that keeps GHC running.
"""
