"""Keeps what each trial left, so that a later command can take it in place of running the same trial again."""

import hashlib
import json
import zipfile
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict
from functools import cache
from pathlib import Path

from repro_runner.errors import RunnerError
from repro_runner.probe.standby import PACKAGE
from repro_runner.records.checking import checked
from repro_runner.records.repro import Build, Exit

EXIT_FILE = "exit.json"
Outputs = tuple[Exit, dict[str, bytes]]
"""How a trial ended, and the files of its journal."""


@cache
def _probe_digest() -> str:
    """An older probe may not have looked for all that today's rules ask about, so its trials are not taken."""
    sources = (path.read_bytes() for path in sorted((PACKAGE / "probe").rglob("*.py")))
    return hashlib.sha256(b"".join(sources)).hexdigest()


class SavedTrials:
    """Saves into `folder`, and takes from `earlier`. Each saved trial is taken once, so a retest is a new trial."""

    def __init__(self, folder: Path | None = None, earlier: Path | None = None) -> None:
        self._folder, self._earlier = folder, earlier
        self._asked: Counter[str] = Counter()

    def name_of(self, build: Build, environment: Mapping[str, str], inputs: Mapping[str, bytes]) -> str:
        """Names the next trial with this build, these variables and these files."""
        given = (str(build.python), build.version, build.variables, sorted(environment.items()), sorted(inputs.items()))
        digest = hashlib.sha256(repr((_probe_digest(), *given)).encode()).hexdigest()[:24]
        self._asked[digest] += 1
        return f"{digest}-{self._asked[digest]}.zip"

    def take(self, name: str) -> Outputs | None:
        if self._earlier is None or not (self._earlier / name).exists():
            return None
        try:
            with zipfile.ZipFile(self._earlier / name) as archive:
                files = {each: archive.read(each) for each in archive.namelist()}
            return checked(Exit, json.loads(files.pop(EXIT_FILE))), files
        except (zipfile.BadZipFile, KeyError, ValueError) as error:
            raise RunnerError(f"{self._earlier / name} is damaged. Delete it, and that trial runs again.") from error

    def save(self, name: str, ended: Exit, files: Mapping[str, bytes]) -> None:
        if self._folder is None:
            return
        self._folder.mkdir(parents=True, exist_ok=True)
        unfinished = self._folder / "unfinished"
        with zipfile.ZipFile(unfinished, "w", zipfile.ZIP_DEFLATED) as archive:
            for each, content in {**files, EXIT_FILE: json.dumps(asdict(ended)).encode()}.items():
                archive.writestr(each, content)
        unfinished.replace(self._folder / name)
