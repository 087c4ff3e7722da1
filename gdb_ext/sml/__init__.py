"""Standard ML, as MLton compiles it. Start with runtime.py, which joins the rooms below it.

readers/source_nests.py defines a *nest*, and indexer/whole_file.py a *synthetic pc*.
"""
