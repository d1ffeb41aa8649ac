"""Where a report can be read in more than one way, a run on the reporter's build says which readings to follow up."""

from collections.abc import Sequence

from repro_runner.builds import Build
from repro_runner.judge.comparison import build_order
from repro_runner.launcher import JobContext
from repro_runner.records.evidence import BuildResult
from repro_runner.verdicts import judge_and_explain


def passes_screening(context: JobContext, builds: Sequence[Build | BuildResult]) -> bool:
    """Whether the context's program shows its symptom on the reporter's build, through no mistake of its own."""
    build = reporters_build(builds)
    if build is None:
        return False
    (conclusion,) = judge_and_explain(context, [build], f"screening as {context.job.symptom}, ").values()
    return conclusion.outcome == "shows" and conclusion.explanation is None


def reporters_build(builds: Sequence[Build | BuildResult]) -> Build | None:
    """The build named `reported`. Without one, the oldest is the likeliest to have the bug."""
    available = [build for build in builds if isinstance(build, Build)]
    for build in available:
        if build.name == "reported":
            return build
    return min(available, key=lambda build: build_order(build.name, build.version, build.position), default=None)
