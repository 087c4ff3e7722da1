"""`fun-ghc`: runs GHC, and writes what it knew into `.debug_fun`. Start with driver.py.

No code in gdb imports this. A *binder* is a variable of Core, such as `count_a1Np`, and a *local*
is a variable of Cmm, known by its *unique*: the part after the underscore. A *note* is a source
span in either. annotating.py joins what the other files find into one record.
"""
