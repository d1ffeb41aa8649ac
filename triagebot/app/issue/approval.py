"""Which of a thread's programs may run: each has to pass the screen, or have a maintainer's approval."""

from collections.abc import Sequence

from triagebot.app.issue.screen import objections
from triagebot.app.issue.transaction import IssueTransaction
from triagebot.report.spec import OmittedCase, ReproSpec

WAITING = "it waits for a maintainer to read it and comment /repro"


def open_objections(transaction: IssueTransaction, program: ReproSpec, extra_packages: Sequence[str]) -> list[str]:
    """What the screen holds against this one program, unless a command has approved it."""
    found = objections(program, extra_packages)
    return [] if not found or transaction.is_approved(program) else found


def without_waiting_cases(transaction: IssueTransaction, spec: ReproSpec, extra_packages: Sequence[str]) -> ReproSpec:
    """A further case that has to wait is named as not run. It does not hold up the others, since anyone may comment."""
    allowed, waiting = [], []
    for further, program in zip([*spec.cases, *spec.alternatives], spec.programs()[1:], strict=True):
        if open_objections(transaction, program, extra_packages):
            waiting.append(OmittedCase(label=further.label, reason=WAITING))
        else:
            allowed.append(further)
    changes = {
        "cases": [case for case in spec.cases if case in allowed],
        "alternatives": [alternative for alternative in spec.alternatives if alternative in allowed],
        "omitted_cases": [*waiting, *spec.omitted_cases],
    }
    return spec.model_copy(update=changes)
