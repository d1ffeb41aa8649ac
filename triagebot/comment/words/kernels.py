"""Where to look: the function that runs the op which has the bug, and whether that changed between two builds."""

import re
from urllib.parse import urlencode

from repro_runner.probe.backends import BACKENDS
from repro_runner.records.evidence import BuildResult, Kernel
from repro_runner.records.result import Result
from triagebot.comment.text.prose import Quote
from triagebot.verdict import in_order

# GitHub's own code search covers only the default branch, and kernels move between files.
SEARCH_URL = "https://sourcegraph.com/search"
REPOSITORY = "github.com/pytorch/pytorch"
_COMMIT = re.compile(r"[0-9a-f]{40}")


def where_to_look(result: Result, quote: Quote) -> list[str]:
    """One note on the newest build that shows, or none where the op or its kernel is not known."""
    builds = [build for build in in_order(result.builds) if build.kernel]
    showing = [build for build in builds if build.outcome == "shows"]
    if not showing or not showing[-1].kernel:
        return []
    bad, kernel, device = showing[-1], showing[-1].kernel, BACKENDS[result.device].title
    sentences = [f"Where to look: on {quote(bad.name)}, {quote(kernel.op)} {_entry(kernel, device, quote)}."]
    good = _nearest_clear(builds, bad)
    if good and good.kernel == kernel:
        sentences.append(f"Its entry in the dispatch table is the same on {quote(good.name)}.")
    elif good and good.kernel:
        sentences.append(f"That differs on {quote(good.name)}, where it {_entry(good.kernel, device, quote)}.")
    url = source_search_url(bad)
    if url:
        sentences.append(f"Search that commit: {url}")
    return [" ".join(sentences)]


def source_search_url(build: BuildResult) -> str | None:
    """A search for the kernel's function in the source of this build."""
    if not (build.kernel and build.kernel.function and _COMMIT.fullmatch(build.commit or "")):
        return None
    query = f"repo:{REPOSITORY}$ rev:{build.commit} file:^aten/ {build.kernel.function}"
    return f"{SEARCH_URL}?{urlencode({'q': query}, safe=':/')}"


def _nearest_clear(builds: list[BuildResult], bad: BuildResult) -> BuildResult | None:
    """A later one if there is any."""
    position = builds.index(bad)
    nearest_first = builds[position:] + builds[:position][::-1]
    return next((build for build in nearest_first if build.outcome == "clear"), None)


def _entry(kernel: Kernel, device: str, quote: Quote) -> str:
    function = quote(kernel.function or "")
    if kernel.kind == "own":
        return f"runs the {device} function {function}"
    if kernel.kind == "shared":
        return f"runs {function}, which it shares with the CPU and which usually reaches {device} through a stub"
    if kernel.kind == "composite":
        return f"has no {device} function of its own, and runs {function}, which calls other ops"
    return f"has no {device} entry"
