"""Generated expressions: what `hs eval` and `$hs_if` give, against the same ones in the program.

`grammar.py` has the forms, `writing.py` draws expressions from them, and `checking.py` compares.
`make expressions` starts the long run.
"""
