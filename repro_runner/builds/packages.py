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
    "huggingface-hub": "huggingface_hub",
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
    "sentence-transformers": "sentence_transformers",
    "sentencepiece": "sentencepiece",
    "setuptools": "setuptools",
    "timm": "timm",
    "tokenizers": "tokenizers",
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
# torch.compile and torch's test library import setuptools, which wheels up to 2.10 do not ask for.
IN_EVERY_BUILD = ("numpy", "setuptools")
_PLAIN_NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?")

MODEL_LIBRARIES = ("diffusers", "sentence-transformers", "timm", "transformers")
_PINNED_LIBRARY = re.compile(rf"({'|'.join(MODEL_LIBRARIES)})==(\d[a-z0-9.]{{0,30}})")
# Named, so that they get their own rules: a companion of torch has to match it, and a library is pinned.
_BROUGHT = {"timm": "torchvision", "diffusers": "transformers", "sentence-transformers": "transformers"}
# Only this extra tells the resolver which torch they need. With an older one they install, and then load no model.
_WITH_TORCH_EXTRA = ("diffusers", "transformers")


def module_of(requirement: str) -> str:
    package = re.split(r"[\[=]", requirement)[0]
    return _MODULES.get(package, package.replace("-", "_"))


def model_libraries_in(packages: Iterable[str]) -> list[str]:
    names = {str(canonicalize_name(package)) for package in packages}
    names |= {_BROUGHT[name] for name in names if name in _BROUGHT}
    return [library for library in MODEL_LIBRARIES if library in names]


def split_by_allowlist(packages: Iterable[str], extra: Iterable[str]) -> tuple[list[str], list[str]]:
    """The requirements for the allowed packages, with those of every build among them; and the others as given.

    A package is a plain name. Only a library that loads models may have a version, as in `timm==1.0.15`.
    """
    from_operator = variables.extra_packages()
    allowlist = ALLOWED_PACKAGES | {canonicalize_name(name) for name in [*extra, *from_operator]}
    allowed, refused = set(IN_EVERY_BUILD), []
    pins: dict[str, str] = {}
    for package in packages:
        name = canonicalize_name(package)
        if pinned := _PINNED_LIBRARY.fullmatch(package):
            allowed.add(pinned[1])
            pins[pinned[1]] = f"=={pinned[2]}"
        elif name in allowlist and _PLAIN_NAME.fullmatch(package):
            allowed.add(_STAND_INS.get(name, name))
        elif name != "torch":
            refused.append(package)
    allowed |= {_BROUGHT[name] for name in allowed if name in _BROUGHT}
    extras = dict.fromkeys(_WITH_TORCH_EXTRA, "[torch]")
    return [name + extras.get(name, "") + pins.get(name, "") for name in sorted(allowed - {"torch"})], refused
