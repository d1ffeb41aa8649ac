"""What a program needs from outside itself: packages, the reporter's own files, and downloads."""

import ast
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

from triagebot.report.patterns import pattern
from triagebot.report.python.source import Source, dotted, keyword, string
from triagebot.report.repairs.imports import is_third_party
from triagebot.report.repro.models import hub_use

_DISTRIBUTIONS = {
    "PIL": "pillow",
    "cv2": "opencv-python",
    "sklearn": "scikit-learn",
    "skimage": "scikit-image",
    "yaml": "pyyaml",
    "whisper": "openai-whisper",
    "mpl_toolkits": "matplotlib",
    "pylab": "matplotlib",
    "IPython": "ipython",
}
_OWN_MODULE = pattern(
    r"^(?:|src|lib|app|core|common|main|train\w*|configs?|data|dataset|dataloader|models?|modules?|nets?|networks?|layers|"
    r"loss(?:es)?|helpers?|utils?|project|(?:my|y?our)(?!py|sql)\w*|\w+_(?:utils?|models?|helpers?|dataset|loader))$",
    "my_model",
    "mypy",
)
# What people import from their own code: a class, or a function that makes a model or its data.
_OWN_NAME = pattern(r"^(?:[A-Z]|(?:build|create|make|get|load)_)", "build_unet", "rearrange")
_PUBLISHED = """
accelerate albumentations bitsandbytes clip colorama coremltools darts datasets diffusers einops evaluate expecttest
fastai gym gymnasium huggingface_hub hypothesis ignite jax jaxtyping kornia librosa lightning loguru matplotlib
memory_profiler mlx monai numba omegaconf onnx onnxruntime open_clip packaging pandas peft psutil rich safetensors scipy
seaborn sentence_transformers sentencepiece soundfile spacy speechbrain stable_baselines3 tabulate tensordict tensorflow
tiktoken timm tokenizers tqdm transformers triton trl TTS typing_extensions ultralytics wandb xformers
setuptools
"""
_DOWNLOADS = pattern(
    r"(?:from_pretrained|hub\.load\w*|load_state_dict_from_url|download_url\w*|load_dataset|hf_hub_download|"
    r"snapshot_download|urlopen|urlretrieve|requests\.get|httpx\.get|SentenceTransformer|CrossEncoder|\bYOLO|"
    r"whisper\.load_model|clip\.load|spacy\.load|transformers\.pipeline|datasets\.fetch_\w+|\.load_data|"
    r"pipelines\.\w+\.get_model|download_asset|Planetoid|"
    r"torch(?:vision|audio|text)\.datasets\.(?!FakeData|ImageFolder)\w+)$",
    "torchvision.datasets.MNIST",
    "torchvision.datasets.FakeData",
)
_READERS = pattern(
    r"(?:torch|torch\.jit|numpy|torchaudio|librosa|joblib)\.load|numpy\.(?:loadtxt|genfromtxt|fromfile)|"
    r"pandas\.read_\w+|PIL\.Image\.open|(?:cv2|soundfile|imageio|matplotlib\.pyplot)\.(?:imread|read|VideoCapture)|"
    r".*\.(?:ImageFolder|read_image|read_video|load_file|loadmat|load_from_checkpoint)|h5py\.File|open",
    "pandas.read_csv",
    "torch.save",
)
_WRITERS = {"save", "savez", "savetxt", "savefile", "savepretrained", "tocsv", "tofile", "dump", "exportchrometrace"}
_WRITERS |= {"write", "writetext", "imwrite"}
_MOST_NAMED = 8  # more than this is a fragment, and a longer list helps nobody


def packages(source: Source, report: str) -> list[str]:
    tried = {node for block in source.all(ast.Try) for node in block.body if block.handlers}
    optional = {alias.name.split(".")[0] for node in tried if isinstance(node, ast.Import) for alias in node.names}
    modules = set(filter(is_third_party, source.modules - optional - _own_modules(source, report)))
    if any(path.startswith("torch.testing._internal") for path in source.imports.values()):
        modules.add("expecttest")  # torch's test classes import it, and torch does not require it
    return sorted({_DISTRIBUTIONS.get(module, module.lower().replace("_", "-")) for module in modules})


def missing(source: Source, report: str, arguments: Sequence[str] = ()) -> list[str]:
    found = [
        f"the module {module}" if module else "the modules that the code imports from its own package"
        for module in sorted(_own_modules(source, report))
    ]
    if names := source.undefined:
        more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
        found.append(f"the definition of {', '.join(name[:60] for name in names[:_MOST_NAMED])}{more}")
    if _has_placeholder(source):
        found.append("the code that ... stands for")
    files = _files(source) + [f"the model in {folder[:100]}" for folder in hub_use(source, arguments).own_folders]
    return found + list(dict.fromkeys(files))[:_MOST_NAMED]


def _own_modules(source: Source, report: str) -> set[str]:
    """Return the imported modules that only the reporter has.

    One that is neither well known nor shown to be installed is theirs if it has a homely name, if the report names its
    file or folder, if the code changes the import path, or if a class or a model's builder comes from it.
    """
    unknown = {module for module in source.modules if is_third_party(module) and not _is_well_known(module)}
    if not unknown:  # the usual case, which needs no search of the report
        return set()
    installed = " ".join(re.findall(r"(?:\binstall |^\[pip3?\] ).{1,200}|-packages/\w+|\b[\w-]{1,60}==", report, re.M))
    unknown -= set(re.findall(r"\w+", installed.replace("-", "_").replace("_packages/", " ")))
    files = {name for pair in re.findall(r"\b(?:(\w{1,60})/)?(\w{1,60})\.py\b", report) for name in pair}
    own = {module for module in unknown if _OWN_MODULE.fullmatch(module) or module in files}
    for path in source.imports.values():
        module, _, rest = path.partition(".")
        if module in unknown and (_OWN_NAME.match(rest.rpartition(".")[2]) or "sys.path." in source.text):
            own.add(module)
    return own


def _is_well_known(module: str) -> bool:
    return module in _DISTRIBUTIONS or module in _PUBLISHED.split() or "torch" in module or module.startswith("py")


def obstacle(source: Source, arguments: Sequence[str] = ()) -> str | None:
    """Name the download that stops a run. A model that the runner can fetch from the Hub beforehand is none."""
    hub = hub_use(source, arguments)
    for name, call in source.calls:
        if call in hub.calls:
            continue
        if _DOWNLOADS.search(source.qualified(name)[-200:]) or _asks_for_download(call):
            return f"The code downloads a model or data ({name.lstrip('.')[:100]}), and runs have no network."
    return hub.obstacle


def _asks_for_download(call: ast.Call) -> bool:
    flags = (keyword(call, "download"), keyword(call, "pretrained"))
    if any(isinstance(flag, ast.Constant) and flag.value for flag in flags):
        return True
    weights = keyword(call, "weights")
    named = [dotted(node) for node in (*call.args[:1], weights) if node]
    is_url = any((string(node) or "").startswith(("http://", "https://")) for node in call.args[:1])
    return (
        bool(string(weights)) or any("_Weights." in name for name in named) or (is_url and dotted(call.func) != "print")
    )


def _has_placeholder(source: Source) -> bool:
    """Say whether `...` stands for code that is left out, as in `x = ...` or `Model(...)`."""
    values = [node.value for node in source.all(ast.Assign)] + [node.iter for node in source.all(ast.For)]
    values += [argument for name, call in source.calls if name != "print" for argument in call.args]
    values += [each.value for each in source.all(ast.keyword)]
    values += [element for node in values if isinstance(node, ast.List) for element in node.elts]
    values += [
        node.body[0].value
        for node in source.nodes
        if isinstance(node, ast.For | ast.ClassDef) and len(node.body) == 1 and isinstance(node.body[0], ast.Expr)
    ]
    return any(isinstance(node, ast.Constant) and node.value is ... for node in values)


def _files(source: Source) -> list[str]:
    constants = {dotted(node.targets[0]): string(node.value) for node in source.all(ast.Assign)}
    reads = [
        call
        for name, call in source.calls
        if (_READERS.fullmatch(source.qualified(name)[-200:]) or _loads_a_named_file(name, call))
        and not _opens_to_write(call)
    ]
    paths = [string(call.args[0]) or constants.get(dotted(call.args[0])) if call.args else None for call in reads]
    if source.identifiers & _WRITERS:  # then a file that is named twice, or by a variable, may be its own
        literal = [string(call.args[0]) for call in reads if call.args]
        named = Counter(string(node) for node in source.all(ast.Constant))
        paths = [path for path in literal if path and named[path] == 1]
    paths = [path for path in paths if not (path or "").startswith(("/proc/", "/dev/", "http"))]
    return [f"the file {path[:100]}" if path else "the data file that the code reads" for path in paths]


def _loads_a_named_file(name: str, call: ast.Call) -> bool:
    """Say whether the call has a verb of reading and a file's name, as `load_image("dog.jpeg")` does."""
    words = set(name.rpartition(".")[2].split("_"))
    path = string(call.args[0]) if call.args else None
    return bool(words & {"load", "read"} and path and PurePosixPath(path).suffix[1:2].isalpha())


def _opens_to_write(call: ast.Call) -> bool:
    mode = string(call.args[1] if len(call.args) > 1 else keyword(call, "mode")) or "r"
    return mode[0] in "wax" and len(mode) <= 3
