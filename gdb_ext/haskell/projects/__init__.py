"""`fun-debug`'s builds: of a cabal or Stack target, a lone file, or an expression.

Start with builds.py. cabal.py and stack.py each drive one tool, behind project.py's protocol.
"""
