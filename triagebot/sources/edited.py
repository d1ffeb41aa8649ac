"""A spec that a maintainer has corrected."""

import json
import re
from typing import Any

from pydantic import ValidationError

from triagebot.errors import BadInput
from triagebot.report.python.source import syntax_error
from triagebot.report.spec import OmittedCase, Reported, ReportedCase, ReproSpec
from triagebot.sources.payloads import first_complaint


def edited_spec(fields: dict[str, Any], name: str) -> ReproSpec:
    try:
        spec = ReproSpec.model_validate(fields)
    except ValidationError as error:
        raise BadInput(f"{name}: {first_complaint(error)}") from None
    if complaint := _unknown_field(fields) or _unusable(spec):
        raise BadInput(f"{name}: {complaint}")
    return spec if "runnable" in fields else spec.model_copy(update={"runnable": _is_complete(spec)})


def _is_complete(spec: ReproSpec) -> bool:
    return bool(spec.code.strip() and spec.symptom and not spec.missing and not spec.obstacle)


def _unknown_field(fields: dict[str, Any]) -> str | None:
    """A misspelt name would otherwise be a correction that is silently lost."""
    unknown = [name for name in fields if name not in ReproSpec.model_fields]
    unknown += [f"reported.{name}" for name in fields.get("reported", {}) if name not in Reported.model_fields]
    for key, record in (("cases", ReportedCase), ("alternatives", ReportedCase), ("omitted_cases", OmittedCase)):
        for index, entry in enumerate(fields.get(key, [])):
            unknown += [f"{key}.{index}.{name}" for name in entry if name not in record.model_fields]
    return f"{unknown[0][:60]!a} is not a field of a spec" if unknown else None


def _unusable(spec: ReproSpec) -> str | None:
    if re.search(r"[\ud800-\udfff]", json.dumps(spec.model_dump(), ensure_ascii=False)):
        return "some of its text is not valid Unicode"
    if complaint := _cannot_start(spec):
        return complaint
    for key, cases in (("cases", spec.cases), ("alternatives", spec.alternatives)):
        for index, case in enumerate(cases):
            if complaint := _unusable_case(case):
                return f"{key}.{index}: {complaint}"
    if spec.symptom == "disabled_test" and not spec.test:
        return "the symptom disabled_test needs a test"
    if spec.runnable and not _is_complete(spec):
        return "runnable is true, which needs code, a symptom, nothing in missing and no obstacle"
    if "runnable" in spec.model_fields_set and not spec.runnable and _is_complete(spec) and not spec.test:
        return "runnable is false, but nothing is missing and there is no obstacle; set it to true"
    return None


def _unusable_case(case: ReportedCase) -> str | None:
    if not case.code.strip() or not case.label.strip():
        return "a case needs code and a label"
    if case.symptom == "disabled_test":
        return "a case cannot be a disabled test"
    return _cannot_start(case)


def _cannot_start(program: ReproSpec | ReportedCase) -> str | None:
    if error := syntax_error(program.code):
        return f"code does not compile: {error}"
    if not all(re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) for name in program.environment):
        return "environment has a name that is not a variable's"
    if any("\0" in text for text in [*program.arguments, *program.environment.values()]):
        return "arguments and environment cannot hold a null character"
    return None
