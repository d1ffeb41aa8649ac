"""The parent of a sandboxed program: starts it, says how it ended, and cleans up if the runner dies.

It talks to the runner over one socket, whose end of file means that the runner is gone. It starts once per trial,
so it runs as `python -I -S keeper.py FD` and imports next to nothing.
"""

import _thread
import marshal
import os
import resource
import sys

STARTED = b"started\n"
PR_SET_CHILD_SUBREAPER = 36
SIGKILL = 9
SIGNALS_TO_RESET = (1, 2, 3, 13, 15, 25)  # HUP, INT, QUIT, PIPE, TERM and XFSZ, which a parent may have ignored
CANNOT_START = 127  # as in a shell


def adopt_orphans() -> None:
    """Keeps a daemonised grandchild in our tree. The first process of a PID namespace does so anyway."""
    if sys.platform == "linux" and os.getpid() != 1:
        import ctypes

        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def lower_limit(kind: int, value: int) -> None:
    soft = resource.getrlimit(kind)[0]
    value = value if soft == resource.RLIM_INFINITY else min(value, soft)
    resource.setrlimit(kind, (value, value))


def kill_group(leader: int) -> None:
    try:  # noqa: SIM105 - contextlib is slow to import
        os.killpg(leader, SIGKILL)
    except OSError:
        pass


def outlive_runner(channel: int, running: list[int], sweep: list[str]) -> None:
    try:
        os.read(channel, 1)
    finally:
        for leader in running:
            kill_group(leader)
        if os.getpid() != 1:  # otherwise the kernel ends the whole namespace with us
            os.execv(sweep[0], sweep)
        os._exit(0)


def start(argv: list[str], environment: dict[str, str]) -> int:
    os.environ["PATH"] = environment["PATH"]
    return os.posix_spawnp(argv[0], argv, environment, setpgroup=0, setsigdef=SIGNALS_TO_RESET)


def wait_for(child: int) -> int:
    while True:
        ended, status = os.wait()
        if ended == child:
            kill_group(child)
            return os.waitstatus_to_exitcode(status)


def main(channel: int) -> None:
    os.set_inheritable(channel, False)
    with open(channel, "rb", closefd=False) as stream:
        argv, environment, limits, sweep = marshal.load(stream)
    adopt_orphans()
    for kind, value in limits.items():
        lower_limit(kind, value)
    running: list[int] = []
    _thread.start_new_thread(outlive_runner, (channel, running, sweep))
    try:
        os.write(channel, STARTED)
        try:
            running.append(start(argv, environment))
            code = wait_for(running[0])
        except (OSError, ValueError) as error:
            print(f"cannot start {argv[0]}: {error}", file=sys.stderr, flush=True)
            code = CANNOT_START
        running.clear()
        os.write(channel, b"%d\n" % code)
    finally:
        never_released = _thread.allocate_lock()  # stay, so that orphans remain ours until they are swept up
        never_released.acquire()
        never_released.acquire()


if __name__ == "__main__":
    main(int(sys.argv[1]))
