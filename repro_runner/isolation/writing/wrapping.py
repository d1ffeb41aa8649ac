"""Breaks a long statement of ours into lines that can be read in a comment."""

import ast

WIDTH = 90  # before the statement is indented


def wrapped(statement: str) -> str:
    """Opens the statement's longest call, list or tuple, and fills the lines between its brackets with its items."""
    if len(statement) <= WIDTH or not statement.isascii():  # the parser counts bytes
        return statement
    expressions = [node for node in ast.walk(ast.parse(statement)) if isinstance(node, ast.expr)]
    brackets = [(_items_of(node, statement), node.end_col_offset or 0) for node in expressions]
    items, end = max(brackets, key=lambda pair: len("".join(pair[0])))
    if not items:
        return statement
    lines = [f"    {items[0]},"]
    for item in items[1:]:
        if len(f"{lines[-1]} {item},") <= WIDTH:
            lines[-1] += f" {item},"
        else:
            lines.append(f"    {item},")
    return "\n".join([statement[: end - 1 - len(", ".join(items))], *lines, statement[end - 1 :]])


def _items_of(node: ast.expr, statement: str) -> list[str]:
    """Returns what stands between the node's brackets, if that is several items with a comma and a space between."""
    parts: list[ast.expr | ast.keyword] = []
    if isinstance(node, ast.Call):
        parts = [*node.args, *node.keywords]
    elif isinstance(node, ast.List | ast.Tuple):
        parts = [*node.elts]
    items = [statement[part.col_offset : part.end_col_offset] for part in parts]
    if len(items) < 2:
        return []
    inside, source = ", ".join(items), statement[node.col_offset : node.end_col_offset]
    return items if source.endswith((f"({inside})", f"[{inside}]")) else []
