"""The words for the Hub models that a program loaded, and for the libraries that loaded them."""

from collections.abc import Iterator

from repro_runner.records.result import Result
from triagebot.answer.text import Text, first_few
from triagebot.report.spec import ReproSpec


def _libraries_that_differ(result: Result) -> list[str]:
    """List the libraries of which the builds did not all run one version."""
    versions: dict[str, set[str]] = {}
    for entry in result.libraries:
        versions.setdefault(entry.library, set()).add(entry.version)
    return [library for library, its_versions in versions.items() if len(its_versions) > 1]


def model_notes(spec: ReproSpec, result: Result) -> Iterator[Text]:
    """Say what the builds loaded. A refused model needs no note, since the table gives the reason."""
    for library in _libraries_that_differ(result):
        entries = [entry for entry in result.libraries if entry.library == library]
        versions = first_few([Text("{} on {}", entry.version, entry.build) for entry in entries])
        yield Text(
            "The builds ran different versions of {} ({}), which may account for a difference.", library, versions
        )
    cut_down = first_few([model.id for model in result.models if model.is_cut_down])
    if cut_down:
        yield Text(
            "{} ran with fewer layers and random weights, which can show a bug but cannot clear a build.", cut_down
        )
    if any(model.refusal == "too_large" for model in result.models) and not spec.cut_down_models:
        yield Text(
            "To run a model that is too large with fewer layers and random weights, a maintainer can comment "
            "`/repro cut-down`, or pass `--cut-down` on the command line."
        )
    loaded = [model for model in result.models if model.refusal is None]
    pinned = [Text("{} at revision {}", model.id, model.commit[:7]) for model in loaded if model.commit]
    if pinned:
        yield Text("Every build loaded {}.", first_few(pinned))
