"""Toy torch wheels, packed as PyTorch's CI packs its own: a zip inside a zip."""

import io
import textwrap
import zipfile

from repro_runner.builds.packages import IN_EVERY_BUILD
from tests.toy_torch import SOURCE


def zipped(files):
    with io.BytesIO() as data:
        with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
        return data.getvalue()


def toy_wheel(commit, fault="pass", *, version=None, tag="py3-none-any", requires=(), files=None):
    """Its file name and its bytes. `fault` is the body of `torch.op` on the GPU. It needs no index to be installed."""
    version = version or f"2.10.0a0+git{commit[:7]}"
    body = textwrap.indent(textwrap.dedent(fault), "    ")
    source = SOURCE.format(version=version, commit=commit, has_gpu=True, fault=body, cpu_fault="    pass")
    metadata = [f"Metadata-Version: 2.1\nName: torch\nVersion: {version}", *(f"Requires-Dist: {r}" for r in requires)]
    content = {
        "torch/__init__.py": source,
        "torch/version.py": f"__version__ = {version!r}\ngit_version = {commit!r}\n",
        f"torch-{version}.dist-info/METADATA": "\n".join(metadata) + "\n",
        **{f"{module}.py": "raise ImportError" for module in _ASKED_FOR},
    }
    return f"torch-{version}-{tag}.whl", zipped(content | (files or {}))


def artifact_of(name, wheel):
    return zipped({"artifacts.zip": zipped({f"dist/{name}": wheel, "build/.ninja_log": "# ninja log v5\n"})})


def toy_artifact(commit, fault="pass", **details):
    return artifact_of(*toy_wheel(commit, fault, **details))


# By every job, or by one of tests.
_ASKED_FOR = (*IN_EVERY_BUILD, "expecttest", "hypothesis", "psutil", "pytest", "yaml")
