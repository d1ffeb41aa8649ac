"""Where to look: the function that runs the op which has the bug, and whether that changed between two builds."""

import re
from urllib.parse import urlencode

from repro_runner.probe.backends import BACKENDS
from repro_runner.records.evidence import BuildResult, Kernel
from repro_runner.records.result import Result
from triagebot.answer.text import Text, joined, link
from triagebot.verdict import in_order

# GitHub's own code search covers only the default branch, and kernels move between files.
SEARCH_URL = "https://sourcegraph.com/search"
REPOSITORY = "github.com/pytorch/pytorch"
_COMMIT = re.compile(r"[0-9a-f]{40}")


def where_to_look(result: Result) -> list[Text]:
    """Write one note on the newest build that shows, or none where the op or its kernel is not known."""
    builds = [build for build in in_order(result.builds) if build.kernel]
    showing = [build for build in builds if build.outcome == "shows"]
    if not showing or not showing[-1].kernel:
        return []
    bad, kernel, device = showing[-1], showing[-1].kernel, BACKENDS[result.device].title
    sentences = [Text("Where to look: on {}, {} {}.", bad.name, kernel.op, _entry(kernel, device))]
    good = _nearest_clear(builds, bad)
    if good and good.kernel == kernel:
        sentences.append(Text("Its entry in the dispatch table is the same on {}.", good.name))
    elif good and good.kernel:
        sentences.append(Text("That differs on {}, where it {}.", good.name, _entry(good.kernel, device)))
    url = source_search_url(bad)
    if url:
        sentences.append(link(url, Text("Search that commit")))
    return [joined(sentences, " ")]


def source_search_url(build: BuildResult) -> str | None:
    """Make the address of a search for the kernel's function in the source of this build."""
    if not (build.kernel and build.kernel.function and _COMMIT.fullmatch(build.commit or "")):
        return None
    query = f"repo:{REPOSITORY}$ rev:{build.commit} file:^aten/ {build.kernel.function}"
    return f"{SEARCH_URL}?{urlencode({'q': query}, safe=':/')}"


def _nearest_clear(builds: list[BuildResult], bad: BuildResult) -> BuildResult | None:
    """Find the clear build nearest to the bad one, and prefer a later one."""
    position = builds.index(bad)
    nearest_first = builds[position:] + builds[:position][::-1]
    return next((build for build in nearest_first if build.outcome == "clear"), None)


def _entry(kernel: Kernel, device: str) -> Text:
    function, is_namesake = kernel.function or "", kernel.op.endswith(f"::{kernel.function}")
    if kernel.kind == "own" and is_namesake:
        return Text("runs the {:prose} function of that name", device)
    if kernel.kind == "own":
        return Text("runs the {:prose} function {}", device, function)
    if kernel.kind == "shared":
        return Text(
            "runs {}, which it shares with the CPU and which usually reaches {:prose} through a stub", function, device
        )
    if kernel.kind == "composite" and is_namesake:
        return Text("has no {:prose} function of its own, and calls other ops", device)
    if kernel.kind == "composite":
        return Text("has no {:prose} function of its own, and runs {}, which calls other ops", device, function)
    return Text("has no {:prose} entry", device)
