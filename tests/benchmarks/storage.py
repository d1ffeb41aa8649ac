"""What the App stores for one leak run on three simulated builds, which must be under 100 KB. Needs Linux."""

import sys
import tempfile
from contextlib import closing
from pathlib import Path

from sqlalchemy import select

from tests.benchmarks.leak_run import BUILDS, REPORT
from tests.simulator import make_build
from tests.standin import GitHub
from tests.standin.served import Served
from tests.store.sizes import stored_bytes
from triagebot.store.tables import Run

BAR = 100_000


def main():
    with tempfile.TemporaryDirectory() as scratch, closing(GitHub()) as github:
        builds = []
        for name, (version, faults, _) in BUILDS.items():
            python = make_build.write_venv(Path(scratch, name), version, [*map(make_build.fault, faults)])
            builds.append(f"--build={name}={python}")
        with closing(Served(github, Path(scratch, "app"), *builds).start()) as app:
            github.webhook_url = app.webhook_url
            number = github.open_issue(REPORT.read_text())
            app.settle(seconds=1800)
            (run,), (comment,) = app.rows(select(Run)), github.bot_comments(number)
            with app.database() as database:
                sizes = stored_bytes(database)
    (execution,) = run.executions
    texts = {"Job": execution.job.model_dump_json(), "Result": execution.result.model_dump_json(), "comment": comment}
    print(f"{run.verdict_kind}; as text:", ", ".join(f"{name} {len(text):,}" for name, text in texts.items()))
    print("stored:", ", ".join(f"{column} {size:,}" for column, size in sizes.most_common(7)))
    print(f"{sizes.total():,} bytes in all (bar: {BAR:,})")
    return 0 if sizes.total() < BAR and run.verdict_kind == "fixed_in_nightly" else 1


if __name__ == "__main__":
    sys.exit(main())
