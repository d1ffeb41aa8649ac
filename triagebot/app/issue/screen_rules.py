"""What the static screen lets through."""

import re


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


MODULES = _words("""
    __future__ abc argparse array bisect cmath collections contextlib copy dataclasses datetime decimal enum
    faulthandler fractions functools gc heapq itertools json logging math numbers operator platform pprint queue random
    re statistics string struct textwrap threading time traceback tracemalloc typing unittest warnings weakref
    diffusers einops numpy packaging scipy sentence_transformers timm torch torchaudio torchvision tqdm transformers
    typing_extensions
""")

# Modules that can also reach files or other processes, with the names in them that cannot.
PARTLY_ALLOWED = {
    "inspect": _words("""Parameter Signature cleandoc currentframe getdoc getfullargspec isbuiltin isclass isfunction
                         isgenerator isgeneratorfunction ismethod ismodule isroutine signature stack"""),
    "io": _words("BytesIO StringIO"),
    "os": _words("cpu_count environ getenv getpid linesep name sysconf times uname"),
    "psutil": _words("Process __version__ cpu_count cpu_percent swap_memory virtual_memory"),
    "resource": _words("RUSAGE_SELF getpagesize getrlimit getrusage"),
    "sys": _words("""argv byteorder displayhook exc_info exit float_info getrefcount getsizeof maxsize platform
                     stderr stdout version version_info"""),
    "timeit": _words("Timer default_timer repeat timeit"),
    "types": _words("MethodType SimpleNamespace"),
}

PATHS = re.compile(
    r"""(
        torch\.(hub|distributed|multiprocessing|package|serialization|onnx|classes)
      | torch\.utils\.(cpp_extension|model_zoo|collect_env|tensorboard)
      | (torchvision|torchaudio|scipy)\.(io|datasets|pipelines)
      | (transformers|diffusers)\.(dynamic_module_utils|utils\.(hub|dynamic_modules_utils))
      | numpy\.(ctypeslib|f2py|distutils|lib\.npyio)
      | logging\.(config|handlers|FileHandler) | unittest\.mock
      | operator\.(attrgetter|methodcaller) | string\.Formatter | typing\.(get_type_hints|ForwardRef)
    )(\..*)?""",
    re.VERBOSE,
)

ATTRIBUTES = _words("""
    open load save savez savez_compressed loadtxt savetxt genfromtxt fromfile tofile from_file memmap dump FileType
    read_text read_bytes write_text write_bytes export_chrome_trace save_pretrained
    push_to_hub load_state_dict_from_url download_url_to_file urlopen
    popen Popen kill terminate suspend send_signal
    load_library compile_shader CompilationUnit
    os sys _os _sys builtins subprocess socket shutil pathlib importlib ctypes pickle
    f_globals f_locals f_builtins f_back gi_frame tb_frame
""")

BUILTINS = _words("open eval exec compile globals locals breakpoint")
OFTEN_SHADOWED = _words("input vars help")
BY_NAME = _words("getattr setattr delattr")
INTERNALS = _words("""
    builtins import loader spec globals closure code dict self func base bases mro subclasses getattribute
    reduce reduce_ex traceback
""")
# These run a string, which is then screened as part of the program.
TIMERS = re.compile(r"timeit\.(timeit|repeat|Timer)|torch\.utils\.benchmark\.Timer")

# Keyword arguments that download data or run other code unless they are off.
SWITCHES = _words("download trust_remote_code custom_pipeline eval_str")
MOST_WORKERS = 32  # of a DataLoader: a worker on each core of the largest Mac, and half of what the sandbox allows
# Those whose models run unasked, in lower case. The Hub's first models, such as gpt2, have no publisher, and count too.
PUBLISHERS = _words("""
    albert allenai answerdotai apple baai bigscience black-forest-labs compvis cross-encoder deepseek-ai distilbert
    eleutherai facebook facebookai google google-bert google-t5 helsinki-nlp hf-internal-testing huggingfacetb
    ibm-granite intfloat laion meta-llama microsoft mistralai nvidia openai openai-community qwen salesforce
    sentence-transformers stabilityai stable-diffusion-v1-5 timm tinyllama
""")
# What torch.save may write and torch.load may read: a plain name, and so a file in the trial's own folder.
CHECKPOINT_NAME = re.compile(r"(\./)?\w[\w.-]*\.(pt|pth|bin|ckpt|pkl|tar)")
# Variables that make the loader, Python or a compiler take code from elsewhere.
VARIABLES = re.compile(
    r"(DYLD|LD)_\w+|PYTHON(?!FAULTHANDLER|HASHSEED|UNBUFFERED|MALLOC)\w*|\w*PATH|HOME|SHELL|BASH_ENV|CC|CXX|\w+_PROXY",
    re.IGNORECASE,
)
