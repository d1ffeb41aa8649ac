"""The packages that a stranger's program may ask for."""

import re
from collections.abc import Iterable

from packaging.utils import canonicalize_name

from repro_runner import variables

# Well-known distributions that MPS reports use and that ship wheels, each with the module that it provides.
_MODULES = {
    "accelerate": "accelerate",
    "diffusers": "diffusers",
    "einops": "einops",
    "expecttest": "expecttest",
    "hypothesis": "hypothesis",
    "kornia": "kornia",
    "lightning": "lightning",
    "matplotlib": "matplotlib",
    "numpy": "numpy",
    "opencv-python-headless": "cv2",
    "packaging": "packaging",
    "pandas": "pandas",
    "pillow": "PIL",
    "psutil": "psutil",
    "pytest": "pytest",
    "pytorch-lightning": "pytorch_lightning",
    "pyyaml": "yaml",
    "safetensors": "safetensors",
    "scikit-image": "skimage",
    "scikit-learn": "sklearn",
    "scipy": "scipy",
    "timm": "timm",
    "torch-geometric": "torch_geometric",
    "torchaudio": "torchaudio",
    "torchmetrics": "torchmetrics",
    "torchvision": "torchvision",
    "tqdm": "tqdm",
    "transformers": "transformers",
    "typing-extensions": "typing_extensions",
}
_STAND_INS = {"opencv-python": "opencv-python-headless"}  # the sandbox has no display
ALLOWED_PACKAGES = frozenset({*_MODULES, *_STAND_INS})
_PLAIN_NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?")


def module_of(package: str) -> str:
    return _MODULES.get(package, package.replace("-", "_"))


def split_by_allowlist(packages: Iterable[str], extra: Iterable[str]) -> tuple[list[str], list[str]]:
    """The canonical names of the allowed packages, with numpy always among them; and the others as given."""
    from_operator = variables.extra_packages()
    allowlist = ALLOWED_PACKAGES | {canonicalize_name(name) for name in [*extra, *from_operator]}
    allowed, refused = {"numpy"}, []
    for package in packages:
        name = canonicalize_name(package)
        if name in allowlist and _PLAIN_NAME.fullmatch(package):
            allowed.add(_STAND_INS.get(name, name))
        elif name != "torch":
            refused.append(package)
    return sorted(allowed - {"torch"}), refused
