"""Score the `triagebot` on PATH against a corpus, through its command line alone.

Run it as `python -m tests.evaluation.check`; README.md beside it says how to set that up.
It prints each miss, then one closing figure, and exits 0 where the bar is met.
"""

import argparse
import ast
import csv
import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tests.simulator import make_build

HERE = Path(__file__).resolve().parent

Json = dict[str, Any]
FIXED = ("fixed_in_nightly", "fixed_in_stable")
FIELDS = {
    "in_scope": "in_scope",
    "symptom": "symptom",
    "runnable": "runnable",
    "error_type": "error_type",
    "arguments": "arguments",
    "torch": "reported.torch",
    "macos": "reported.macos",
    "chip": "reported.chip",
    "test_name": "test.name",
    "test_file": "test.file",
}


def triagebot(*arguments: object, folder: Path | None = None) -> str:
    """What the command prints; a failed call scores as a miss and shows its last words."""
    try:
        done = subprocess.run(
            ["triagebot", *map(str, arguments)], capture_output=True, text=True, timeout=1200, cwd=folder
        )
    except subprocess.TimeoutExpired:
        print(f"  triagebot {arguments[0]} gave no answer in 1200 s")
        return ""
    if done.returncode and not done.stdout.strip():
        print(f"  triagebot {arguments[0]} exited {done.returncode}: {done.stderr.strip()[-200:]}")
    return done.stdout


def ask(*arguments: object) -> Json:
    return json.loads(triagebot(*arguments, "--json") or "{}")


def at(document: Any, path: str) -> Any:
    for key in path.split("."):
        document = document.get(key) if isinstance(document, dict) else None
    return document


def meets(got: Any, wanted: Any) -> bool:
    """A list allows any of its values; a table holds `about` (within 20%), `at_most` or `contains`."""
    if isinstance(wanted, list):
        return got in wanted
    if not isinstance(wanted, dict):
        return got == wanted
    if got is None:
        return False
    if "about" in wanted:
        return abs(got - wanted["about"]) <= 0.2 * wanted["about"]
    return got <= wanted["at_most"] if "at_most" in wanted else wanted["contains"] in got


def labelled(folder: Path, only: str) -> Iterator[tuple[Path, Json]]:
    for labels in sorted(folder.glob("*.toml")):
        if only in labels.stem:
            yield labels.with_suffix(".md"), tomllib.loads(labels.read_text())


def reaches(python: Path, script: Path, ops: list[str], on_mps: bool = True) -> bool:
    """Whether the script, run alone in an empty folder, calls every op, and one of them on mps."""
    trace = script.with_suffix(".trace")
    trace.touch()

    def reached() -> bool:
        calls = [line.rsplit(" ", 1) for line in trace.read_text().splitlines() if " " in line]
        return set(ops) <= {op for op, _ in calls} and (not on_mps or any([op, "mps"] in calls for op in ops))

    environment = os.environ | {"MPS_SIMULATOR_TRACE": str(trace), "MPLBACKEND": "agg"}
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    child = subprocess.Popen([python, script], cwd=script.parent, env=environment, start_new_session=True, **quiet)
    deadline = time.monotonic() + 120
    while child.poll() is None and not reached() and time.monotonic() < deadline:
        time.sleep(0.1)
    if child.poll() is None:
        os.killpg(child.pid, signal.SIGKILL)
        child.wait()
    return reached()


def reports(options: argparse.Namespace, scratch: Path) -> bool:
    """Each report is read right, and its standalone script reaches the buggy call."""
    python = make_build.write_venv(scratch / "build", "2.13.0", [])
    read, ran = [], []
    for report, labels in labelled(options.corpus / "reports", options.only):
        spec = ask("parse", report)
        keys = FIELDS.keys() & labels.keys() if labels["in_scope"] else {"in_scope"}
        wrong = {key: (at(spec, FIELDS[key]), labels[key]) for key in keys if at(spec, FIELDS[key]) != labels[key]}
        read.append(not wrong)
        if wrong:
            print(f"{report.stem}: (got, wanted) {wrong}")
        if labels.get("runnable"):
            script = Path(tempfile.mkdtemp(dir=scratch)) / "repro.py"
            triagebot("render", report, "-o", script)
            ran.append(script.exists() and reaches(python, script, labels["must_run"], labels.get("on_mps", True)))
            if not ran[-1]:
                print(f"{report.stem}: the script never reached {labels['must_run']}")
    print(f"read right {sum(read)}/{len(read)}; script reaches the bug {sum(ran)}/{len(ran)}")
    return bool(read) and sum(read) >= options.share * len(read) and sum(ran) >= options.share * len(ran)


def curves(options: argparse.Namespace, scratch: Path) -> bool:
    """No healthy curve is called a leak, no leak is called flat, and few are left unsure."""
    folder = options.corpus / "curves"
    rows = list(csv.DictReader((folder / "labels.csv").read_text().splitlines()))
    lines = triagebot("judge", *(folder / row["file"] for row in rows), "--json").splitlines()
    answers = [json.loads(line) for line in lines]
    if len(answers) != len(rows):
        print(f"{len(answers)} answers for {len(rows)} curves")
        return False
    tally, errors = {"right": 0, "unsure": 0, "false leak": 0, "false flat": 0}, []
    for row, answer in zip(rows, answers, strict=True):
        truth, said = "leak" if row["leak"] == "true" else "flat", answer["trend"]
        result = "right" if said == truth else "unsure" if said == "unsure" else f"false {said}"
        tally[result] += 1
        if result != "right":
            print(f"{row['file']}: {result} ({row['note'][:80]})")
        elif truth == "leak" and row["bytes_per_iteration"]:
            errors.append(abs(answer["bytes_per_iteration"] / float(row["bytes_per_iteration"]) - 1))
    error = statistics.median(errors) if errors else 1.0
    print(f"{tally}; median rate error {error:.1%}")
    return (
        not tally["false leak"] + tally["false flat"] and tally["right"] >= options.share * len(rows) and error < 0.05
    )


def build_flags(scenario: Json, folder: Path, releases: Path) -> list[str]:
    """A build is `[version, fault...]`, a real release's version, or "no-mps", a torch that cannot see a GPU."""
    flags = []
    for name, build in scenario.get("builds", {}).items():
        if build == "no-mps":
            flags += ["--build", f"{name}={sys.executable}"]
        elif isinstance(build, str):
            flags += ["--build", f"{name}={releases / build}/bin/python"]
        else:
            python = make_build.write_venv(folder / name, build[0], [*map(make_build.fault, build[1:])])
            flags += ["--build", f"{name}={python}"]
    for span in scenario.get("wheels", []):
        faults = [*map(make_build.fault, span.get("faults", []))]
        for number in range(span["from"], span["to"] + 1):
            make_build.write_wheel(folder / "wheels", span["version"].format(number), faults)
    return flags + (["--wheels", str(folder / "wheels")] if "wheels" in scenario else [])


def statements(program: Path, ops: list[str]) -> int | None:
    """The size of a minimized program, if it still reaches the ops."""
    python = make_build.write_venv(program.parent.parent / "healthy", "2.13.0", [])
    if program.exists() and reaches(python, program, ops):
        return sum(isinstance(node, ast.stmt) for node in ast.walk(ast.parse(program.read_text())))
    return None


def by_hand(scenario: Json, folder: Path) -> Json:
    """The exit status of the standalone script, run alone with --check on each build."""
    commands = {name: [folder / name / "bin/python", folder / "out/repro.py", "--check"] for name in scenario["builds"]}
    return {
        name: subprocess.run(command, capture_output=True, timeout=600).returncode for name, command in commands.items()
    }


def diagnosed(app: Path, flags: list[Any], folder: Path) -> Json:
    """What `diagnose` finds in an application, and the verdict on the report that it drafts."""
    *own_flags, _, build, _, out = flags
    copy = shutil.copytree(app, folder / "app")
    said = triagebot(
        "diagnose", "--json", "--out", out, *own_flags, "--", build.partition("=")[2], "main.py", folder=copy
    )
    result = json.loads(said or "{}")
    if (out / "report.md").exists():
        result["verdict_on_its_report"] = ask("run", out / "report.md", "--build", build, *own_flags).get("verdict")
    return result


def scenarios(options: argparse.Namespace, scratch: Path) -> bool:
    """Whole commands, on simulated MPS builds with planted faults or on real releases."""
    passed, false_fixes = [], 0
    for name, scenario in tomllib.loads((options.corpus / "scenarios.toml").read_text()).items():
        if not name.startswith(options.only):
            continue
        folder, (command, *flags) = scratch / name, scenario.get("command", ["run"])
        flags += [*build_flags(scenario, folder, options.releases), "--out", folder / "out"]
        started = time.monotonic()
        if command == "diagnose":
            result = diagnosed(options.corpus / "apps" / scenario["app"], flags, folder)
        else:
            report = options.corpus / "reports" / scenario["report"]
            result = ask(command, report if report.suffix else report.with_suffix(".md"), *flags)
        if program := {"minimize": "minimal.py", "isolate": "isolated.py"}.get(command):
            result["statements"] = statements(folder / "out" / program, scenario["must_run"])
        if "by_hand.stable" in scenario["expect"]:
            result["by_hand"] = by_hand(scenario, folder)
        if (comment := folder / "out" / "comment.md").exists():
            result["comment_characters"] = len(comment.read_text())
        wrong = {
            path: (at(result, path), want)
            for path, want in scenario["expect"].items()
            if not meets(at(result, path), want)
        }
        passed.append(not wrong)
        false_fixes += "verdict" in wrong and result.get("verdict") in FIXED
        print(f"{name}: {time.monotonic() - started:.0f} s, {f'(got, wanted) {wrong}' if wrong else 'ok'}", flush=True)
    print(f"scenarios right {sum(passed)}/{len(passed)}; false 'fixed' {false_fixes}")
    return bool(passed) and not false_fixes and sum(passed) >= options.share * len(passed)


def releases(options: argparse.Namespace, scratch: Path) -> bool:
    """Real CPU bugs on the real torch releases that install_releases.sh puts in place."""
    right, false_clears = [], 0
    for report, labels in labelled(options.corpus / "releases", options.only):
        flags = [f"--build={version}={options.releases / version}/bin/python" for version in labels["shows"]]
        builds = ask("run", report, "--device", "cpu", *flags, "--out", scratch / report.stem).get("builds", {})
        for version, shows in labels["shows"].items():
            outcome = builds.get(version, {}).get("outcome")
            right.append(outcome == "shows" if shows else outcome in ("clear", "other_failure"))
            false_clears += shows and outcome == "clear"
            if not right[-1]:
                print(
                    f"{report.stem} on {version}: {outcome}, but the bug {'shows' if shows else 'is absent'}",
                    flush=True,
                )
    print(f"builds judged right {sum(right)}/{len(right)}; false 'clear' {false_clears}")
    return bool(right) and not false_clears and sum(right) >= options.share * len(right)


def values(options: argparse.Namespace, scratch: Path) -> bool:
    """A real GPU's rounding is never called a bug, and a small planted error is never cleared."""
    folder = options.corpus / "values"
    cases = {program.stem: ["clear"] for program in sorted(folder.glob("*.py"))}
    cases |= tomllib.loads((folder / "faults.toml").read_text())
    tally = {"right": 0, "undecided": 0, "false alarm": 0, "false clear": 0}
    for number, (case, allowed) in enumerate(cases.items()):
        if options.only not in case:
            continue
        name, *faults = case.split()
        recording = None if faults else folder / f"{name}.pt"
        python = make_build.write_venv(scratch / str(number), "2.13.0", [*map(make_build.fault, faults)], recording)
        spec = scratch / f"{number}.json"
        spec.write_text(json.dumps({"code": (folder / f"{name}.py").read_text(), "symptom": "wrong_result"}))
        outcome = at(
            ask("run", spec, "--build", f"gpu={python}", "--out", scratch / f"out{number}"), "builds.gpu.outcome"
        )
        result = (
            "right"
            if outcome in allowed
            else {"shows": "false alarm", "clear": "false clear"}.get(outcome, "undecided")
        )
        tally[result] += 1
        if result != "right":
            print(f"{case}: {result} ({outcome})", flush=True)
    print(tally)
    return not tally["false alarm"] + tally["false clear"] and tally["right"] >= options.share * sum(tally.values()) > 0


if __name__ == "__main__":
    checks = {check.__name__: check for check in (reports, curves, scenarios, releases, values)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=checks)
    parser.add_argument(
        "only", nargs="?", default="", help="only cases whose name contains this; scenarios, that start with it"
    )
    parser.add_argument("--corpus", type=Path, default=HERE / "corpus")
    parser.add_argument("--releases", type=Path, default=Path.home() / ".cache/torch-releases")
    parser.add_argument("--share", type=float, default=1.0, help="the share of cases that must be right")
    options = parser.parse_args()
    options.corpus = options.corpus.resolve()
    if not shutil.which("triagebot"):
        sys.exit("triagebot is not on PATH")
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not checks[options.check](options, Path(scratch)))
