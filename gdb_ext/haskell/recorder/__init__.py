"""`fun-ghc`: runs GHC with our plugin, and writes what it knew into `.debug_fun`.

Start with driver.py, and then plugin/FunGdb/Plugin.hs. An unoptimised module gets probes, which
call into runtime/. Any other is *traced*, in tracing/. No code in gdb imports this.
"""
