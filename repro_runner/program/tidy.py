"""Static checks and clean-up of a cut program, which spare the trials that could only fail."""

import ast
from collections.abc import Collection, Iterator

from pyflakes import messages
from pyflakes.checker import Checker

Position = tuple[int, int]

UNDEFINED = (messages.UndefinedName, messages.UndefinedLocal)


def undefined(tree: ast.Module) -> dict[Position, str]:
    """Where the program reads a name, or an attribute of `self`, that it does not set."""
    found = {
        (message.lineno, message.col): str(message.message_args[0])
        for message in Checker(tree, withDoctest=False).messages
        if isinstance(message, UNDEFINED)
    }
    attributes = [n for n in ast.walk(tree) if isinstance(n, ast.Attribute) and getattr(n.value, "id", "") == "self"]
    defined = {node.attr for node in attributes if isinstance(node.ctx, ast.Store)}
    defined |= {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
    return found | {(n.lineno, n.col_offset): f"self.{n.attr}" for n in attributes if n.attr not in defined}


def blocks(tree: ast.AST) -> Iterator[list[ast.stmt]]:
    """Every list of statements, outermost first."""
    for node in ast.walk(tree):
        for field in ("body", "orelse", "finalbody"):
            if isinstance(block := getattr(node, field, None), list) and block:
                yield block


def source_of(tree: ast.Module) -> str:
    """The text of a tree that cuts may have left with empty blocks, or with a needless `pass`."""
    for block in list(blocks(tree)):
        block[:] = [statement for statement in block if not isinstance(statement, ast.Pass)]
    for node in ast.walk(tree):
        if isinstance(node, ast.Try) and not node.handlers and not node.finalbody:
            node.finalbody = [ast.Pass()]
        if node is not tree and getattr(node, "body", None) == []:
            node.body = [ast.Pass()]  # type: ignore[attr-defined]
    return ast.unparse(ast.fix_missing_locations(tree)) + "\n"


def without_dependents(program: str, tolerated: Collection[str]) -> str:
    """Also remove the statements that need what a cut removed. `tolerated` were undefined before it."""
    while True:
        tree = ast.parse(program)
        broken = [position for position, name in undefined(tree).items() if name not in tolerated]
        if not broken:
            return program
        placed = [(block, statement) for block in blocks(tree) for statement in block]
        for position in broken:
            block, statement = [(block, each) for block, each in placed if _holds(each, position)][-1]
            if statement in block:
                block.remove(statement)
        program, before = source_of(tree), program
        if program == before:
            return program


def drop_unused(tree: ast.Module) -> None:
    """Remove the imports, definitions and assignments that nothing reads, unless they look like work."""
    while True:
        read = {_name(n) for n in ast.walk(tree) if isinstance(getattr(n, "ctx", None), ast.Load | ast.Del)}
        members = [node.body for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]  # torch calls `forward`
        unused = [
            (block, statement)
            for block in blocks(tree)
            if block not in members
            for statement in block
            if (names := _defined_by(statement)) and not names & read
        ]
        if not unused:
            return
        for block, statement in unused:
            block.remove(statement)


def _holds(statement: ast.stmt, position: Position) -> bool:
    start = min([statement, *getattr(statement, "decorator_list", [])], key=lambda node: node.lineno)
    return (start.lineno, start.col_offset) <= position < (statement.end_lineno or 0, statement.end_col_offset or 0)


def _name(node: ast.AST) -> str:
    return getattr(node, "id", None) or str(getattr(node, "attr", ""))


def _defined_by(statement: ast.stmt) -> set[str]:
    match statement:
        case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
            if aliases[0].name != "*" and getattr(statement, "module", "") != "__future__":
                return {alias.asname or alias.name.split(".")[0] for alias in aliases}
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            return {name}
        case ast.Assign(targets=[ast.Attribute(value=ast.Name(id="self"), attr=name)]):
            return {name}
        case ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant()):
            return {name}
    return set()
