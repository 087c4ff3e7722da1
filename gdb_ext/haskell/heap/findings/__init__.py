"""One module for each usual leak. They are found by listing this folder.

A module has `find(evidence: Evidence) -> Iterator[HeapFinding]`. The report puts the findings in
order of their bytes, and adds a general one only for a large structure that none of them explains.
"""
