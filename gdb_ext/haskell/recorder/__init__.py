"""`fun-ghc`: runs GHC with our plugin, and writes what it knew into `.debug_fun`.

Start with driver.py, and then plugin/FunGdb/Plugin.hs. No code in gdb imports this.

An unoptimised module gets probes. Any other is *traced*: annotating.py follows its variables
through GHC's dumps. There, a *binder* is a variable of Core, such as `count_a1Np`, and a *local* is
a variable of Cmm, known by its *unique*: the part after the underscore. A *note* is a source span
in either.
"""
