"""The set-up that a snippet borrows from earlier code, without the calls that show the earlier bug."""

import ast
from dataclasses import replace

from triagebot.report.blocks.snippet import Snippet
from triagebot.report.python.source import Source, bindings, callee, dotted, names_in
from triagebot.report.repairs.imports import is_importable
from triagebot.report.repro.page import Step, is_idle


def borrowed_set_up(step: Step, earlier: list[Step]) -> list[Step]:
    """The earlier steps, cut down to the statements that the step's names depend on. The latest definition counts."""
    needed = set(step.uses)
    borrowed = []
    for lender in reversed(earlier):
        statements = _take_needed(lender, needed)
        cut = Source.of(_text_of(statements, lender.source))
        if statements and cut:
            block = replace(lender.snippet.block, text=cut.text, lead="", trail="", heading="")
            borrowed.append(Step(Snippet(block, cut), [], lender.beside_mps))
    return borrowed[::-1]


def substituted(step: Step, program: list[Step]) -> Step | None:
    """The program with the step's lines in place of its own, if the step only assigns to the program's variables."""
    own = step.source
    assigned = {assigned_name(statement): statement for statement in own.tree.body}
    if not assigned or "" in assigned:
        return None
    whole = joined(program)
    originals = {assigned_name(statement): statement for statement in whole.tree.body[::-1]} if whole else {}
    if whole is None or not assigned.keys() <= originals.keys() or assigned.keys() & set(step.uses):
        return None
    source = whole.edited((originals[name], own.segment(statement)) for name, statement in assigned.items())
    if source is None or set(source.undefined) - set(whole.undefined):
        return None
    repair = f"Took the rest of the code from the first program, with this {', '.join(assigned)[:100]}."
    return Step(Snippet(step.snippet.block, source, repairs=[repair]), step.outputs, step.beside_mps)


def joined(program: list[Step]) -> Source | None:
    return Source.of("\n\n".join(each.source.text for each in program if each.snippet.source))


def assigned_name(statement: ast.stmt) -> str:
    if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
        return statement.targets[0].id
    return ""


def _take_needed(lender: Step, needed: set[str]) -> list[ast.stmt]:
    """Goes backwards, and leaves in `needed` the names that must come from still earlier code."""
    taken = []
    for statement in reversed(lender.source.tree.body):
        bound, mentioned = _bound_names(statement), _mentioned_names(statement)
        if not (bound & needed or _prepares(statement, mentioned & needed, lender)):
            continue
        taken.append(statement)
        if isinstance(statement, ast.Assign | ast.FunctionDef | ast.ClassDef):
            needed -= bound
        needed |= mentioned
    return taken[::-1]


def _prepares(statement: ast.stmt, shared: set[str], lender: Step) -> bool:
    """Whether it changes what is borrowed without binding a name, as `model.eval()` and `x[0] = 1` do."""
    touches_a_variable = not all(map(is_importable, shared))
    if isinstance(statement, ast.Assign | ast.AugAssign):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        return any(_mentioned_names(target) & shared for target in targets)
    name = callee(statement)
    if not name or name in ("print", "sys.displayhook") or "assert" in name:
        return False
    if is_idle(statement):
        return bool(shared)
    is_last = statement is lender.source.tree.body[-1] and not lender.only_changes_state
    has_failed = lender.failure is not None and lender.failure.statement == lender.source.segment(statement)
    return touches_a_variable and not is_last and not has_failed


def _bound_names(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    imports = [node for node in ast.walk(statement) if isinstance(node, ast.Import | ast.ImportFrom)]
    return names_in(statement, ast.Store) | {name for node in imports for name, _ in bindings(node)}


def _mentioned_names(tree: ast.AST) -> set[str]:
    names = names_in(tree, ast.Load)
    if isinstance(tree, ast.AugAssign):
        names.add(dotted(tree.target))
    if isinstance(tree, ast.FunctionDef | ast.ClassDef):
        names -= {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
    return names


def _text_of(statements: list[ast.stmt], source: Source) -> str:
    lines = []
    for statement in statements:
        lines += [f"@{source.segment(each)}" for each in getattr(statement, "decorator_list", [])]
        lines.append(source.segment(statement))
    return "\n".join(lines)
