"""Whether two error messages are the same, apart from paths, numbers and boilerplate."""

from __future__ import annotations

import builtins
import re

from repro_runner.probe.backends import BACKENDS

_BOILERPLATE = re.compile(
    r"please report a bug to pytorch|^libc\+\+abi(\.dylib)?: terminating.*?of type [\w:]+|^\s*what\(\):"
    r"|(if you want this op|as a temporary fix|use pytorch_mps_high|exception raised from|\(could this error).*"
    r"|backend='\w+' raised:|the following operation failed in the torchscript interpreter",
)
# These vary by macOS and by release within one failure: Metal's method names, a size's unit, and a namespace.
_VARYING = re.compile(r"-?\[\w+,? \w+(:\w*)*\]|(?<=\d) ?([kmgt]i?b|bytes)\b|\b(at|c10)::")
# These end unrelated crashes.
_GENERIC = re.compile(r"mlir pass manager failed|failed to infer result type")
_OUT_OF_GPU_MEMORY = re.compile("|".join(backend.out_of_memory for backend in BACKENDS.values()))
_GPU_FAULT = re.compile("|".join(backend.gpu_fault for backend in BACKENDS.values()))
_PATH = re.compile(r"[/\\]|\.(mm|cpp|cc|h|py|metal)\b")
# A name such as float16 or conv2d keeps its digits.
_WORD = re.compile(r"(?<![\w])[a-z_]\w*")
_NOTICE = re.compile(r"warn|^(zsh|bash|sh):|^\[\d+\]|^(segmentation fault|abort|bus error|floating point exc|killed)")
_TORCH_ERRORS = dict.fromkeys(["OutOfMemoryError", "AcceleratorError", "LinAlgError", "_LinAlgError"], RuntimeError)
DISTINCTIVE = 3  # words; fewer match only as a whole
DISTINCTIVE_PART = 5  # words; "not implemented for bool" ends many messages


def _words(line: str) -> list[str]:
    text = _VARYING.sub(" ", _BOILERPLATE.sub(" ", line[:2000].lower()))
    kept = [token for token in text.split() if not _PATH.search(token)]
    return _WORD.findall(" ".join(kept))


def _holds(whole: list[str], part: list[str]) -> bool:
    return len(part) >= DISTINCTIVE and f" {' '.join(part)} " in f" {' '.join(whole)} "


def _same_line(reported: list[str], ours: list[str]) -> bool:
    """Reporters cut messages short, and releases add advice to them."""
    return reported == ours or _holds(ours, reported) or (_holds(reported, ours) and 2 * len(ours) >= len(reported))


def same_message(reported: str, ours: str) -> bool:
    """The first lines decide: the rest is a C++ stack or a list of backends."""
    if _OUT_OF_GPU_MEMORY.search(reported) and _OUT_OF_GPU_MEMORY.search(ours):  # the rest names sizes and pools
        return True
    return _same_line(_words(_first_line(reported)), _words(_first_line(ours)))


def is_quoted(message: str, passage: str) -> bool:
    """Say whether the passage holds the message's first sentence, or a line that ends in a long piece of it."""
    line = _first_line(message)
    ours, sentence = _words(line), _words(re.split(r"[.!] ", line)[0])
    if _holds(_words(passage.replace("\n", " ")), sentence if len(sentence) >= DISTINCTIVE_PART else ours):
        return True
    for words in map(_words, passage.splitlines()):
        if len(words) >= DISTINCTIVE_PART and _holds(ours, words):
            return True
        if any(words[-count:] == ours[:count] for count in range(DISTINCTIVE_PART, len(ours) + 1)):  # cut short
            return True
    return False


def _first_line(message: str) -> str:
    """Return the first line that says something."""
    return next((line for line in message.splitlines() if _words(line)), "")


def telling_lines(text: str) -> list[list[str]]:
    """What a dying process printed, without warnings and the shell's notice."""
    lines = [_words(line) for line in text.splitlines() if not _NOTICE.search(line.strip().lower())]
    return [words for words in lines if len(words) >= DISTINCTIVE]


def shares_a_line(reported: str, printed: str) -> bool:
    """A line that ends many crashes counts only if the report has no other."""
    if _GPU_FAULT.search(reported) and _GPU_FAULT.search(printed):  # releases word it in two ways
        return True
    lines, ours = telling_lines(reported)[:20], telling_lines(printed[-20_000:])
    specific = [words for words in lines if not _GENERIC.search(" ".join(words))]
    return any(_same_line(line, other) for line in specific or lines for other in ours)


def same_exception_family(reported: str, ours: str) -> bool:
    """Say whether one message under these two classes is one error.

    Releases narrow RuntimeError to its subclasses, and rename or wrap torch's own classes. To go from one of Python's
    classes to another is a change that someone may have asked for.
    """
    one, other = (_TORCH_ERRORS.get(name) or getattr(builtins, name, None) for name in (reported, ours))
    if not (isinstance(one, type) and isinstance(other, type)):
        return True
    return issubclass(one, other) or issubclass(other, one)


def operator_in(message: str) -> str | None:
    """`index` for `aten::index.Tensor_out`: overloads and the in-place form are the same op."""
    found = re.search(r"\b[a-z_]+::(\w+)", message)
    return re.sub(r"_out$", "", found[1]).strip("_") if found else None
