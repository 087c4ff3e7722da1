"""One parser for each file that GHC writes. Each raises BadDataError for what it cannot read."""
