#!/usr/bin/env python3
"""Make a torch build with a simulated mps device, as a venv or as a wheel.

Run it with an interpreter that has torch 2.13.0 for the CPU; the build borrows that torch.
"""

import argparse
import hashlib
import importlib.util
import json
import os
import subprocess
import sysconfig
import tempfile
import venv
import zipfile
from pathlib import Path

HERE = Path(__file__).parent
KINDS = (
    "driver_leak tensor_leak process_leak uncommitted graph_cache driver_cache scalar_cache"
    " wrong nan scaled last coarse repeated lenient raise unsupported abort hang slow"
)
CONDITIONS = ("", "strided", "offset", "rank5", "float16", "bfloat16")


def fault(text: str) -> dict[str, object]:
    """Read `op[@when]:kind[:amount[:min_elements[:chance]]][=message]`."""
    fields, _, message = text.partition("=")
    op, kind, *numbers = fields.split(":")
    if kind not in KINDS.split():
        raise argparse.ArgumentTypeError(f"kind must be one of: {KINDS}")
    op, _, when = op.partition("@")
    if when not in CONDITIONS:
        raise argparse.ArgumentTypeError(f"when must be one of: {' '.join(CONDITIONS)}")
    amount, min_elements, chance = [*numbers, *["1", "0", "1"][len(numbers) :]]
    return {
        "op": op,
        "when": when,
        "kind": kind,
        "amount": float(amount),
        "min_elements": int(min_elements),
        "chance": float(chance),
        "message": message or f"MPSGraph could not compile {op}",
    }


def torch_folder() -> Path:
    spec = importlib.util.find_spec("torch")
    if not (spec and spec.origin):
        raise SystemExit("Run this with an interpreter that has torch 2.13.0 (CPU).")
    return Path(spec.origin).parent


def compiled_device(torch: Path) -> Path:
    source = HERE / "device.cpp"
    key = hashlib.sha256(source.read_bytes() + (torch / "version.py").read_bytes() + bytes(torch)).hexdigest()[:16]
    library = Path(tempfile.gettempdir()) / f"mps-simulator-{os.getuid()}-{key}.so"
    if not library.exists():
        partial = library.with_suffix(f".{os.getpid()}")
        flags = f"-std=c++20 -O1 -DNDEBUG -shared -fPIC -I{torch}/include"
        flags += f" -L{torch}/lib -Wl,-rpath,{torch}/lib -lc10 -ltorch_cpu"
        subprocess.run(["g++", source, *flags.split(), "-o", partial], check=True)
        partial.replace(library)
    return library


def write_wheel(folder, version, faults, recording=None, has_lstm_kernel=True):
    torch, info = torch_folder(), f"torch-{version}.dist-info"
    commit = (version.partition("+git")[2] + hashlib.sha1(version.encode()).hexdigest())[:40]
    build = {"version": version, "commit": commit, "faults": faults, "has_lstm_kernel": has_lstm_kernel}
    files: dict[str, str | bytes] = {
        "mps_simulator.pth": f"{torch.parent}\nimport mps_simulator\n",
        "mps_simulator/__init__.py": (HERE / "boot.py").read_text(),
        "mps_simulator/device.so": compiled_device(torch).read_bytes(),
        "mps_simulator/build.json": json.dumps(build),
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: torch\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    if recording:
        files["mps_simulator/recording.py"] = (HERE / "recording.py").read_text()
        files["mps_simulator/recording.pt"] = recording.read_bytes()
    files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in [*files, f"{info}/RECORD"])
    folder.mkdir(parents=True, exist_ok=True)
    wheel = folder / f"torch-{version}-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return wheel


def write_venv(folder, version, faults, recording=None, has_lstm_kernel=True):
    venv.create(folder, symlinks=True)
    packages = sysconfig.get_path("purelib", "venv", {"base": str(folder)})
    with (
        tempfile.TemporaryDirectory() as scratch,
        zipfile.ZipFile(write_wheel(Path(scratch), version, faults, recording, has_lstm_kernel)) as wheel,
    ):
        wheel.extractall(packages)
    return folder / "bin" / "python"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("form", choices=["venv", "wheel"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("version", help="what torch.__version__ says, such as 2.7.0.dev20250125")
    parser.add_argument("faults", nargs="*", type=fault, help=fault.__doc__)
    parser.add_argument("--recording", type=Path, help="a real GPU's answers, from recording.py")
    arguments = parser.parse_args()
    write = write_venv if arguments.form == "venv" else write_wheel
    print(write(arguments.folder.resolve(), arguments.version, arguments.faults, arguments.recording))
