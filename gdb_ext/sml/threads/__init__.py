"""The threads of MLton.Thread and of Concurrent ML. Start with access.py.

The runtime keeps no list of threads, and CML is a library whose types the compiler has flattened
and left without names. So the heap is searched for threads, and what each waits for is told from
the shapes of the objects that lead to it, from its frames, and from the source.
"""
