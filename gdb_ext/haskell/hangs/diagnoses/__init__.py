"""One module for each thing that `hs why` can say. They are found by listing this folder.

A module has `RANK: int` and `find(threads: Threads) -> Iterator[Cause]`. A lower rank is printed
earlier: causes are below 50, and descriptions of waits from 50. `phrases.problem` makes a finding
that something is wrong, and `phrases.cause` a description, which a healthy program may get.

`find` runs while the process is paused. So it imports nothing, and starts a search only after a
cheap sign of trouble. `Threads.shared` keeps the work that several modules need.
"""
