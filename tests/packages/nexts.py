"""The rule for where `next` must stop, from GHC's syntax tree.

From a statement of a `do` block, it is a later line of that statement, or the next statement. From
a guard, it is a later line of the same function's guards, bodies or equations. From the head of an
`if` or a `case`, it is a later line of that expression.
"""

STATEMENTS = {"BindStmt", "BodyStmt", "LetStmt", "LastStmt"}


def _leading_nodes(module, line):
    """The nodes that start at a line's first character, from the inside out."""
    text = module.lines[line]
    point = (line, len(text) - len(text.lstrip()) + 1)
    return [node for node in module.node_at(point).ancestors() if node.span.start == point]


def _has_run(module, span):
    return [box.count for box in module.boxes if span.holds(box.span.start) and box.is_expression]


def _after_statement(module, node):
    block = node.parent
    is_in_do = "HsDo" in block.kinds | block.parent.kinds
    if not is_in_do or module.text(block.span).startswith("[") or "LetStmt" in node.kinds:
        return None
    allowed = list(node.span.lines[1:])
    later = [child for child in block.children if child.span.start[0] > node.span.end[0]]
    for statement in later:
        allowed.append(statement.span.start[0])
        if "LetStmt" not in statement.kinds:
            # Where a statement can end the block, hpc cannot tell which of its runs did.
            counts = [_has_run(module, part.span)[:1] for part in (node, statement)]
            first = [box for box in module.boxes if statement.span.holds(box.span.start)][:1]
            allowed += [box.span.start[0] for box in first]
            return allowed if counts[0] == counts[1] != [0] else None
    return None


def _after_guard(node):
    """The last guard of an equation may fall through to the next equation."""
    equations = next((outer for outer in node.ancestors() if "Match" in outer.kinds), None)
    if not equations:
        return None
    if "FunBind" not in equations.kinds:
        equations = equations.parent
    bodies = [child for child in node.children if not child.kinds & STATEMENTS]
    if not bodies or bodies[-1].span.start[0] == node.span.start[0]:
        return None
    return range(node.span.start[0] + 1, equations.span.end[0] + 1)


def expected_lines(module, line):
    """The lines at which a `next` from this one may stop, or None if the rule does not say."""
    for node in _leading_nodes(module, line):
        if node.kinds & STATEMENTS and node.parent and node.parent.parent:
            if allowed := _after_statement(module, node):
                return allowed
        if "GRHS" in node.kinds and module.text(node.span).startswith("|"):
            return _after_guard(node)
    for box in module.expressions_on(line)[:1]:
        node = module.nodes.get(box.span)
        if node and node.kinds & {"HsIf", "HsCase"}:
            if all(child.span.start[0] > line for child in node.children[1:]):
                return node.span.lines[1:]
    return None


def starting_lines(modules):
    return [
        f"{path}:{line}"
        for path, module in sorted(modules.items())
        for line in module.boxes_on
        if any(box.count for box in module.expressions_on(line)[:1])
        and expected_lines(module, line)
    ]
