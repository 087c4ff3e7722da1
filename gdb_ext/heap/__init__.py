"""What fills a heap and who holds it, for any language. Start with analysis.py.

An *array routine* is a function of flat arrays, which runs as plain Python or compiled. It may use
only what llvm_ir.py translates, and returns one integer. A *node* is an object or a root, and a
*row* is a line of the census. A *group* is the objects of one row at one place in the dominator
tree, with the runs of a list or a tree folded.
"""
