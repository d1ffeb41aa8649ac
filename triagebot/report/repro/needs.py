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
_WRITERS = {
    "save",
    "savez",
    "savetxt",
    "savefile",
    "tocsv",
    "imwrite",
    "write",
    "writetext",
    "tofile",
    "dump",
    "savepretrained",
    "exportchrometrace",
}
# People run these from a checkout, or call their own script after them.
_COMMON_PACKAGES = {"torchvision", "torchaudio", "transformers", "diffusers", "timm", "psutil", "tqdm", "matplotlib"}
_MOST_NAMED = 8  # more than this is a fragment, and a longer list helps nobody


def packages(source: Source) -> list[str]:
    tried = {node for block in source.all(ast.Try) for node in block.body if block.handlers}
    optional = {alias.name.split(".")[0] for node in tried if isinstance(node, ast.Import) for alias in node.names}
    modules = [m for m in source.modules - optional if is_third_party(m) and not _OWN_MODULE.fullmatch(m)]
    return sorted({_DISTRIBUTIONS.get(module, module.lower().replace("_", "-")) for module in modules})


def missing(source: Source, report: str, arguments: Sequence[str] = ()) -> list[str]:
    own = _own_files(report)
    found = [
        f"the module {module}" if module else "the modules that the code imports from its own package"
        for module in sorted(source.modules)
        if _OWN_MODULE.fullmatch(module) or (module in own and is_third_party(module))
    ]
    if names := source.undefined:
        more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
        found.append(f"the definition of {', '.join(name[:60] for name in names[:_MOST_NAMED])}{more}")
    if _has_placeholder(source):
        found.append("the code that ... stands for")
    files = _files(source) + [f"the model in {folder[:100]}" for folder in hub_use(source, arguments).own_folders]
    return found + list(dict.fromkeys(files))[:_MOST_NAMED]


def _own_files(report: str) -> set[str]:
    """The names of files and their folders in the frames of a traceback that are outside any installed package."""
    paths = [path for path in re.findall(r'File "?([^"\n:]{1,500})\.py\b', report) if "-packages/" not in path]
    return {name for path in paths for name in path.split("/")[-2:]} - _COMMON_PACKAGES


def obstacle(source: Source, arguments: Sequence[str] = ()) -> str | None:
    """A download stops a run, unless it is of a model that the runner can fetch from the Hub beforehand."""
    hub = hub_use(source, arguments)
    for name, call in source.calls:
        if call in hub.calls:
            continue
        if _DOWNLOADS.search(_qualified(name, source)) or _asks_for_download(call):
            return f"The code downloads a model or data ({name.lstrip('.')[:100]}), and runs have no network."
    return hub.obstacle


def _qualified(name: str, source: Source) -> str:
    root, dot, rest = name.partition(".")
    return (source.imports.get(root, root) + dot + rest)[-200:]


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
    """`x = ...` and `Model(...)`; in an index, the dots are real code."""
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
        if (_READERS.fullmatch(_qualified(name, source)) or _loads_a_named_file(name, call))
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
    """Any library's `load_image("dog.jpeg")`: a verb of reading, and a first argument with a file's suffix."""
    words = set(name.rpartition(".")[2].split("_"))
    path = string(call.args[0]) if call.args else None
    return bool(words & {"load", "read"} and path and PurePosixPath(path).suffix[1:2].isalpha())


def _opens_to_write(call: ast.Call) -> bool:
    mode = string(call.args[1] if len(call.args) > 1 else keyword(call, "mode")) or "r"
    return mode[0] in "wax" and len(mode) <= 3
