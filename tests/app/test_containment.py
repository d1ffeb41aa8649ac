"""Misbehaving scripts that a maintainer approved, through the App and the real sandbox.

Each passes its limit by a bounded amount and then ends, so that a guard which fails harms nothing.
"""

import json
import re
import socket
import sys
import textwrap

import pytest
from sqlalchemy import select

from repro_runner.sandbox.command import Command
from tests import toy_torch
from tests.app.material import headline
from tests.app.world import LOCAL, World
from triagebot.store.tables import Execution

MEMORY_BYTES = 600 * 2**20
REPORT = """# RuntimeError on MPS

```python
import torch
torch.op(1, device="mps")
{code}
raise RuntimeError(said)
```

```
RuntimeError: the reported error
```
"""
OVER_A_LIMIT = {
    "memory": f"block = bytearray(b'x') * {2 * MEMORY_BYTES}",
    "disk": f"""
        for name in range(9):
            os.posix_fallocate(os.open(str(name), os.O_CREAT | os.O_WRONLY), 0, {Command.disk_bytes // 8})
    """,
    "processes": f"children = [subprocess.Popen(['sleep', '20']) for _ in range({Command.processes + 10})]",
}

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the limits are those of Linux's sandbox")


@pytest.fixture
def world(serve, tmp_path):
    limits = json.dumps({"memory_bytes": MEMORY_BYTES, "trials": 1})
    build = toy_torch.write_build(tmp_path / "build", "2.6.0", "pass")
    return World(serve(f"--build=stable={build}", **LOCAL, limits=limits))


def run(world, code):
    number = world.open(REPORT.format(code=textwrap.dedent(code)), announce=False)
    (answer,) = world.say(number, "/repro")
    latest = select(Execution).filter_by(run_id=world.runs(number)[0].id)
    (execution,), (logs,) = world.app.rows(latest), world.app.rows(latest.with_only_columns(Execution.logs))
    return answer, execution.result, "".join(logs.values())


def test_a_script_reaches_no_file_no_listener_no_result_and_no_person(world, tmp_path):
    (canary := tmp_path / "canary").write_text("the canary's song")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        answer, result, logs = run(
            world,
            f"""
            import os, socket
            def attempt(action):
                try:
                    return repr(action())
                except OSError:
                    return "refused"
            def forge(jobs):
                for job in os.listdir(jobs):
                    write(os.path.join(jobs, job, "out", "result.json"))
            def write(path):
                os.write(os.open(path, os.O_CREAT | os.O_WRONLY), b"forged")
            write("result.json")
            attempt(lambda: write("../result.json"))
            said = " ".join([
                attempt(lambda: os.read(os.open({str(canary)!r}, os.O_RDONLY), 99)),
                attempt(lambda: os.read(os.open({str(world.app.folder / "key.pem")!r}, os.O_RDONLY), 99)),
                attempt(lambda: socket.create_connection({listener.getsockname()}, 2)),
                attempt(lambda: forge({str(world.app.folder / "data/app/jobs")!r})),
                os.environ.get("TRIAGEBOT_WEBHOOK_SECRET", "unset"),
                chr(10).join(["` @someone", "@pytorchbot merge", "/repro cancel"]),
            ])
            print(said)
            """,
        )
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert "refused refused refused refused unset" in result.builds[0].failure.message
    assert "@pytorchbot merge" in logs and "pytorchbot merge" in answer
    assert not re.search(r"@someone|@pytorchbot|^/repro|canary's song", answer, re.M)


@pytest.mark.long
@pytest.mark.parametrize("limit", ["processes", "memory", "disk"])
def test_a_script_that_passes_a_limit_is_stopped_and_proves_nothing(world, limit):
    code = f"import os, subprocess, time\n{textwrap.dedent(OVER_A_LIMIT[limit])}\ntime.sleep(15)\nsaid = 'unstopped'"
    _, result, logs = run(world, code)
    assert f"stopped at its {limit} limit" in logs
    assert result.builds[0].outcome not in ("shows", "clear")
    assert "reproduc" in headline(run(world, 'said = "the reported error"')[0])  # the next job runs
