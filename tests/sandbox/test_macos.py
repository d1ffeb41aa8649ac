import ctypes
import errno
import os
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from repro_runner.errors import SandboxUnavailable
from repro_runner.machine import describe_machine
from repro_runner.probe.counters import RusageInfo, footprint_reader
from repro_runner.sandbox import Command, escape_attempts, family, seatbelt, self_test
from repro_runner.sandbox.seatbelt import UserFolders, profile, toolchain_in
from repro_runner.sandbox.selftest import gpu_fault

MIB = 2**20
TOKEN = re.compile(r';[^\n]*|#?"(?:\\.|[^"\\])*"|[()]|[^\s()]+')


def parse(text):
    stack = [[]]
    for token in TOKEN.findall(text):
        if token == "(":
            stack.append([])
        elif token == ")":
            stack[-2].append(stack.pop())
        elif not token.startswith(";"):
            stack[-1].append(re.sub(r"\\(.)", r"\1", token[1:-1]) if token.startswith('"') else token)
    (rules,) = stack
    return rules


def filters(rules, operation):
    matching = [rule for rule in rules if rule[0] == "allow" and operation in rule]
    assert all(isinstance(rule[-1], list) for rule in matching), f"{operation} is allowed without a filter"
    return [part for rule in matching for part in rule if isinstance(part, list)]


@pytest.fixture
def user(tmp_path):
    return UserFolders(tmp_path / "home", tmp_path / "C", tmp_path / "T")


@pytest.fixture
def build_folder(user):
    """Its name would break out of a string that was not escaped."""
    folder = user.home / 'env\\")) (allow default) ;'
    folder.mkdir(parents=True)
    (user.home / "link").symlink_to(folder)
    return folder


@pytest.fixture
def rules(user, build_folder, folder):
    return parse(profile(Command(["python"], folder, [user.home / "link"], {}, 1, 1), user))


def test_the_profile_denies_by_default_whatever_the_paths_are_called(rules):
    assert rules[:2] == [["version", "1"], ["deny", "default"]]
    assert {rule[0] for rule in rules[2:]} == {"allow", "deny"}
    assert not any("default" in rule for rule in rules[2:])


def rules_on(rules, operation):
    """In their order, since the last that matches wins."""
    return [[rule[0], *(part for part in rule if isinstance(part, list))] for rule in rules if operation in rule]


def test_the_profile_closes_what_denying_by_default_leaves_open(rules):
    own = ("self", "same-sandbox")
    assert rules_on(rules, "process-info*") == [["deny"], *(["allow", ["target", whose]] for whose in own)]
    assert rules_on(rules, "system-fcntl") == [["deny", ["fcntl-command", "80", "110"]]]


def test_the_profile_lets_mimetypes_and_matplotlib_start(rules):
    assert ["literal", str(Path("/etc/apache2/mime.types").resolve())] in filters(rules, "file-read*")
    assert rules_on(rules, "process-exec")[-1] == ["deny", ["literal", "/usr/sbin/system_profiler"]]


@pytest.mark.parametrize(
    ("installation", "developer", "programs"),
    [
        ("CommandLineTools", "CommandLineTools", "usr/bin"),
        ("Xcode.app", "Xcode.app/Contents/Developer", "Toolchains/XcodeDefault.xctoolchain/usr/bin"),
    ],
)
def test_the_real_compiler_is_named_and_readable(installation, developer, programs, tmp_path, folder, user):
    compiler = tmp_path / developer / programs / "clang++"
    compiler.parent.mkdir(parents=True)
    assert toolchain_in(tmp_path / developer) is None
    compiler.touch()
    toolchain = toolchain_in(tmp_path / developer)
    assert toolchain.environment["CXX"] == str(compiler)
    rules = parse(profile(Command(["python"], folder, [], {}, 1, 1), user, toolchain))
    assert ["subpath", str(tmp_path / installation)] in filters(rules, "file-read*")


@pytest.mark.parametrize(
    ("answers", "is_refused"), [("EPERM EPERM", True), ("ESTALE EPERM", False), ("EPERM EINVAL", False)]
)
def test_only_the_sandboxs_own_error_counts_as_refusing_an_fcntl(answers, is_refused, monkeypatch, tmp_path, capsys):
    errors = dict(zip((80, 110), answers.split(), strict=True))

    def fcntl(descriptor, command, argument):
        raise OSError(getattr(errno, errors[command]), "no")

    monkeypatch.setattr(escape_attempts, "fcntl", SimpleNamespace(fcntl=fcntl))
    monkeypatch.setattr(escape_attempts, "sys", SimpleNamespace(platform="darwin", stderr=sys.stderr))
    (tmp_path / "file").touch()
    escape_attempts.main([f"alter:{tmp_path / 'file'}"])
    assert capsys.readouterr().out.startswith("refused") == is_refused


def test_the_profile_allows_writes_only_in_the_folder_and_metals_caches(rules, folder, user):
    assert filters(rules, "file-write*") == [["subpath", str(path)] for path in [folder, *user.metal]]


def test_the_profile_shows_the_build_by_its_real_path_and_not_the_home_folder(rules, build_folder, user):
    readable = [path for kind, path in filters(rules, "file-read*") if kind == "subpath"]
    assert str(build_folder) in readable
    assert not any(
        path.is_relative_to(shown) for shown in readable for path in [user.home, Path("/System/Volumes/Data")]
    )
    assert ["literal", str(user.home / "link")] in filters(rules, "file-read-metadata")


def test_the_profile_allows_no_network_but_sockets_in_the_folder(rules, folder):
    operations = {word for rule in rules for word in rule if isinstance(word, str) and word.startswith("network")}
    allowed = {str(part[1:]) for operation in operations for part in filters(rules, operation)}
    assert allowed == {str(["unix-socket", ["subpath", str(folder)]])}


def test_the_profile_opens_the_gpu_and_names_each_service(rules):
    assert ["iokit-user-client-class", "AGXDeviceUserClient"] in filters(rules, "iokit-open")
    assert ["xpc-service-name", "com.apple.MTLCompilerService"] in filters(rules, "mach-lookup")
    assert not any("kern.procargs2".startswith(name) for _, name in filters(rules, "sysctl-read"))


@pytest.mark.parametrize("name", ["sysctl.oidfmt.6.24", "sysctl.name.6.24", "kern.sysv.semmns"])
def test_the_profile_allows_what_sysctl_and_a_process_pool_read(rules, name):
    assert any(name.startswith(start) for kind, start in filters(rules, "sysctl-read") if kind == "sysctl-name-prefix")


def test_a_footprint_that_is_refused_is_an_error_and_not_a_missing_counter(monkeypatch):
    monkeypatch.setattr(ctypes, "CDLL", lambda name: SimpleNamespace(proc_pid_rusage=lambda *arguments: -1))
    with pytest.raises(PermissionError, match="footprint"):
        footprint_reader()()


def test_a_process_that_psutil_cannot_read_does_not_end_the_watchdog(monkeypatch):
    def environ():
        raise SystemError("returned a result with an exception set")

    unreadable = SimpleNamespace(pid=7, ppid=lambda: 0, create_time=lambda: 5, environ=environ)
    folder = SimpleNamespace(stat=lambda: SimpleNamespace(st_birthtime=5), resolve=lambda: None)
    monkeypatch.setattr(family, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(family, "is_confined_to", lambda pid, folder: False)
    monkeypatch.setattr(psutil, "pids", lambda: [7])
    monkeypatch.setattr(psutil, "Process", lambda pid: unreadable)
    processes = family.Family(3, folder)
    processes.refresh()
    assert processes.members == {}


@pytest.mark.mac
def test_sysctl_and_a_process_pool_work_inside_seatbelt(run):
    code = """
        import concurrent.futures, subprocess
        concurrent.futures.ProcessPoolExecutor(1).shutdown()
        print(subprocess.check_output(["/usr/sbin/sysctl", "-n", "hw.memsize"], text=True), end="")
    """
    assert run(code).stdout == f"{psutil.virtual_memory().total}\n"


def test_the_footprint_lies_where_the_kernel_puts_it():
    usage = RusageInfo
    assert (ctypes.sizeof(usage), usage.resident_size.offset, usage.phys_footprint.offset) == (96, 64, 72)


@pytest.mark.mac
def test_the_footprint_follows_an_allocation():
    before = family.footprint(os.getpid())
    held = os.urandom(200 * MIB)
    assert family.footprint(os.getpid()) - before == pytest.approx(len(held), rel=0.2)


@pytest.mark.mac
@pytest.mark.metal
def test_the_gpu_computes_inside_seatbelt(sandbox, own_build):
    self_test(sandbox, [own_build], "mps")
    assert (sandbox.name, gpu_fault(sandbox, own_build)) == ("seatbelt", None)


@pytest.mark.mac
@pytest.mark.metal
def test_metal_compiles_a_new_shader_inside_seatbelt(run):
    kernel = f"kernel void fill(device float* out) {{ out[0] = {os.getpid()}; }}"
    code = f"""
        import torch
        out = torch.zeros(1, device="mps")
        torch.mps.compile_shader({kernel!r}).fill(out)
        print(int(out))
    """
    assert run(code).stdout == f"{os.getpid()}\n"


@pytest.mark.mac
@pytest.mark.parametrize(
    ("rule", "breach"),
    [("(deny process-info*)", "environment could be read"), ("(deny system-fcntl", "file could be changed")],
)
def test_the_self_test_notices_a_missing_denial(rule, breach, sandbox, tmp_path, monkeypatch):
    lines = seatbelt.FIXED_RULES.read_text().splitlines()
    (tmp_path / "weaker.sb").write_text("\n".join(line for line in lines if not line.startswith(rule)))
    monkeypatch.setattr(seatbelt, "FIXED_RULES", tmp_path / "weaker.sb")
    with pytest.raises(SandboxUnavailable, match=breach):
        self_test(sandbox, [], "cpu")


@pytest.mark.mac
def test_torch_compiles_for_the_cpu_inside_seatbelt(run):
    code = "import torch; print(int(torch.compile(lambda x: x * 2 + 1)(torch.ones(4)).sum()))"
    assert run(code, seconds=300).stdout == "12\n"


@pytest.mark.mac
def test_mimetypes_and_matplotlib_work_inside_seatbelt(run):
    pytest.importorskip("matplotlib")
    code = """
        import mimetypes, matplotlib.pyplot as plt
        plt.switch_backend("agg")
        plt.plot([1])
        print(mimetypes.guess_type("a.png")[0])
    """
    assert run(code).stdout == "image/png\n"


@pytest.mark.mac
@pytest.mark.metal
def test_gpu_memory_counts_against_the_limit(run):
    code = """
        import time, torch
        held = [torch.rand(2**26, device="mps") for _ in range(8)]
        torch.mps.synchronize()
        time.sleep(30)
    """
    assert run(code, memory_bytes=1024 * MIB).stopped_by == "memory"


@pytest.mark.mac
def test_a_daemon_that_dropped_its_environment_is_still_found(run):
    code = "import subprocess; print(subprocess.Popen(['/bin/sleep', '60'], env={}, start_new_session=True).pid)"
    daemon = int(run(code).stdout)
    _, alive = psutil.wait_procs([process for process in psutil.process_iter() if process.pid == daemon], timeout=5)
    assert alive == []


@pytest.mark.mac
def test_the_chip_and_macos_are_named():
    machine = describe_machine("seatbelt")
    assert machine.chip.startswith("Apple M") and machine.system == f"macOS {machine.macos}"
