"""What a Job asks for: its builds, its limits and its search."""

from typing import Annotated, Literal, get_args

from pydantic import Field

from repro_runner.records.base import MODEL_ID, PATH_ON_THE_HUB
from repro_runner.records.checking import CommitSha, Record


class WheelFile(Record):
    """One torch wheel, or a CI artifact that holds one. Nothing of it runs outside the sandbox."""

    location: str
    """A path on the runner's machine, or a link that needs no credentials."""
    sha256: str | None = Field(default=None, pattern=r"^[0-9a-f]{64}$")
    """Of the file at `location`."""
    commit: CommitSha | None = None
    """What its torch has to be built from."""


class BuildRequest(Record):
    """A torch to run on: `version` is `stable`, `nightly` or a version, unless `python` or `wheel` brings its own."""

    name: str
    version: str | None = None
    python: str | None = None
    nearest: bool = False
    """Take the nearest version that can be had, if this one cannot."""
    wheel: WheelFile | None = None
    position: int | None = Field(default=None, ge=0)
    """Its place among the job's CI wheels, oldest first. Their versions do not tell."""


class Bisect(Record):
    """Find the two builds between which the bug was fixed or came in.

    It searches the builds that are named, or else every release and nightly that can be had.
    """

    kind: Literal["bisect"] = "bisect"
    seconds: float = Field(default=3600, gt=0)
    """The search's time budget: no trial starts after it. This one has to cover a dozen downloads."""
    reported: str | None = None
    """The reporter's version, from which a bug that came and went is found."""
    among_given: bool = False
    """The history is the job's builds, not every release and nightly that can be had."""


class Sweep(Record):
    """Run the program with other values of its variables, and find where the bug starts."""

    kind: Literal["sweep"] = "sweep"
    seconds: float = Field(default=900, gt=0)
    vary: list[str] = []
    """Such as `C=1..8`. Several make a grid. With none, the runner picks sizes and dtypes, one at a time."""


class Minimize(Record):
    """Cut the program down while it shows the same bug."""

    kind: Literal["minimize"] = "minimize"
    seconds: float = Field(default=600, gt=0)


class DraftTest(Record):
    """Write a regression test, and run it on a build that shows the bug and on one that does not."""

    kind: Literal["test"] = "test"
    seconds: float = Field(default=900, gt=0)
    title: str = ""
    url: str | None = None
    arguments: list[str] = []
    environment: dict[str, str] = {}
    """The report's own arguments and variables, which the test has to set by itself."""


class Isolate(Record):
    """Find the one call that has the bug, and what it needs."""

    kind: Literal["isolate"] = "isolate"
    seconds: float = Field(default=900, gt=0)


Search = Annotated[Bisect | Sweep | Minimize | DraftTest | Isolate, Field(discriminator="kind")]
SEARCH_REQUESTS: dict[str, type[Record]] = {
    record.model_fields["kind"].default: record for record in get_args(get_args(Search)[0])
}
"""By kind, which is also the name of the search's command, its two modules and its template."""


class ModelRequest(Record):
    """One load from the Hugging Face Hub, as the program writes it."""

    id: str = Field(pattern=MODEL_ID)
    revision: str = Field(default="main", pattern=PATH_ON_THE_HUB)
    subfolder: str | None = Field(default=None, pattern=PATH_ON_THE_HUB)
    variant: str | None = Field(default=None, pattern=PATH_ON_THE_HUB)
    """Such as `fp16`."""
    weights: bool = True
    """False for a load of only a tokenizer, a processor or a configuration."""
