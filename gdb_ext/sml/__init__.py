"""Standard ML, as MLton compiles it. Start with runtime.py, which joins the rooms below it.

A *nest* is one of MLton's source sequences, or a prefix of one: the functions that were inlined
into one another at an address, and the branches taken in them. See readers/source_nests.py.

A *mark* is an instruction by which a profiled build says which nest it enters: a store to
curSourceSeqIndex with `-profile time`, or a call to GC_profileInc with `-profile count`.

A *chunk* is a C function that holds many SML functions; MLton's C generator writes those.
indexer/whole_file.py defines a *synthetic pc*.
"""
