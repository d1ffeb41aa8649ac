"""The exception or crash in a piece of pasted output, or quoted in a sentence."""

import re
from dataclasses import dataclass

from repro_runner.contract import Symptom
from triagebot.report.prose.cues import OUT_OF_MEMORY
from triagebot.report.prose.wording import any_of
from triagebot.report.python.lines import EXCEPTION, TRACEBACK, warning_end

_EXIT = r"(?:exit code|status) "
_SIGNAL = any_of(
    rf"(?P<SIGSEGV>segmentation fault|segfault|SIGSEGV|EXC_BAD_ACCESS|{_EXIT}(?:139|-11)\b)",
    rf"(?P<SIGABRT>zsh: abort|Abort trap|^ {{0,8}}Aborted\b|error: Aborted|\d {{1,4}}abort\b|SIGABRT|"
    rf"{_EXIT}(?:134|-6)\b)",
    r"(?P<SIGFPE>floating[ -]point exception|SIGFPE)",
    r"(?P<SIGBUS>bus error|SIGBUS)",
    r"(?P<SIGILL>illegal (?:hardware )?instruction|SIGILL)",
    r"(?P<SIGTRAP>trace trap|Trace/BPT trap|SIGTRAP)",
)
_ABORT = re.compile(
    r"failed assertion|Assertion failed: |LLVM ERROR|libc\+\+abi|terminate called|Terminating app due to|"
    r"double free|malloc: \*\*\*|free\(\): invalid|malloc\(\): |corrupted (?:size|double)|munmap_chunk"
)
_GPU_FAULT = re.compile(r"command buffer exited with error|: error: '?mps[._]|^loc\(.{0,500}error: ", re.MULTILINE)
_LIBRARY_WORDS = re.compile(r"(?!zsh)[\w.()+-]{1,40}: [a-z]+ [a-z]")
_NAMED = re.compile(r"\b(?P<type>_?[A-Z]\w{1,60}Error)\b(?:[`'\"*]{0,2}: ?(?P<message>[^`\n]{3,1000}))?")
# Messages that people paste without the exception's name.
_UNNAMED = {
    "NotImplementedError": re.compile(
        r"(?:The operator )?\W?\b\w{1,30}::[\w.]{1,100}\W? is not current(?:ly)? implemented for the MPS.*"
        r"|Could not run '\w{1,30}::[\w.]{1,100}' with arguments from.*"
    ),
    "RuntimeError": re.compile(
        r"(?:INTERNAL ASSERT FAILED|MPS backend out of memory|Placeholder storage has not been|Invalid buffer size)"
        r"[^`\n]*"
    ),
    "TypeError": re.compile(
        r"Cannot convert a MPS Tensor to float64[^`\n]*|Trying to convert \w{1,30} to the MPS[^`\n]*"
    ),
}
_FAILED_CHECK = re.compile(r"^(?:E {2,8}assert .*|Mismatched elements: .*|Tensor-likes are not .*)", re.MULTILINE)
_CAUGHT = any_of(
    r"^.{0,60}?\b(?:error|exception|failed|raised|caught)\b[^:\n]{0,30}(?::| -)\s(?P<message>[a-z]\S* \S+ .+)"
)
# A script that tries each device in turn labels its lines.
_DEVICE_LABEL = any_of(r"\W{0,8}(?:(?:\w{1,20} )?(?:on|device:?) (?:the )?)?(?:(?P<mps>mps)|cpu|cuda)\b(?P<rest>.*)")
_FRAME = re.compile(
    r"\s*+(?:File \"(?P<quoted>[^\"]{1,500})\", line|File (?P<bare>\S{1,500}):\d|Cell In|Input In|<ipython|"
    r"(?P<old>[~/]\S{1,500}) in )"
)
_LIBRARY = re.compile(r"-packages|/lib/python|(?:^|/)torch/|<frozen")
_ARROW = re.compile(r"\s*+-{1,6}> {0,6}\d++ (?P<statement>.*)")
_COMPARISON = any_of(r"not (?:close|equal|true)|Mismatch|allclose|differ|!=")
_BY_TYPE: dict[str, Symptom] = {"NotImplementedError": "unsupported_op", "KeyboardInterrupt": "hang"}


@dataclass(frozen=True)
class PastedFailure:
    error_type: str | None = None
    message: str | None = None
    signal: str | None = None
    statement: str | None = None
    in_library: bool = False
    is_crash: bool = False
    entry: str | None = None
    """The outermost of the reporter's statements in the traceback, as `statement` is the innermost."""

    @property
    def symptom(self) -> Symptom:
        if self.is_out_of_memory:
            return "leak"
        if self.is_crash:
            return "crash"
        return "wrong_result" if self.is_failed_check else _BY_TYPE.get(self.error_type or "", "exception")

    @property
    def is_out_of_memory(self) -> bool:
        return self.error_type == "MemoryError" or bool(OUT_OF_MEMORY.search(f"{self.error_type} {self.message}"))

    @property
    def is_oversize(self) -> bool:
        """One buffer is larger than Metal allows, which says nothing of how much memory was in use."""
        return "Invalid buffer size" in (self.message or "")

    @property
    def is_failed_check(self) -> bool:
        """The reporter's own comparison, and not an assertion inside a library."""
        statement = self.statement or ""
        if self.error_type == "GradcheckError" or (statement.startswith("raise ") and not self.in_library):
            return True
        is_own = "assert" in statement or _COMPARISON.search(self.message or "") or not self.in_library
        return self.error_type == "AssertionError" and bool(is_own)


def failure_in_output(text: str) -> PastedFailure | None:
    lines = [line[:2000] for line in text.split("\n") if "Warning: " not in line[:500]]
    lines = _without_other_devices(lines)
    clipped = "\n".join(lines)
    if found := _crash(lines) or _exception(lines) or _named_within(clipped) or _unnamed(clipped):
        return found
    if check := _FAILED_CHECK.search(clipped):
        return PastedFailure("AssertionError", check[0] if check[0].startswith("Tensor") else None)
    caught = _CAUGHT.search(clipped)
    return PastedFailure(message=caught["message"].strip()) if caught else None


def failure_in_prose(text: str) -> PastedFailure | None:
    if _ABORT.search(text):
        quoted = re.search(r"(?:failed assertion|LLVM ERROR).{0,500}", text)
        return PastedFailure(message=quoted[0] if quoted else None, signal=signal_in(text) or "SIGABRT", is_crash=True)
    named = _NAMED.search(text)
    return _named_within(text) or _unnamed(text) or (PastedFailure(named["type"]) if named else None)


def signal_in(text: str) -> str | None:
    found = _SIGNAL.search(text)
    return found.lastgroup if found else None


def before_failure(text: str) -> str:
    """What the program itself printed: the text up to its traceback or its last words, without warnings."""
    lines = text.split("\n")
    end = next((n for n, line in enumerate(lines) if _begins_failure(line[:2000])), len(lines))
    warned = {n for start in range(end) for n in range(start, warning_end(lines, start))}
    kept = [line for n, line in enumerate(lines[:end]) if n not in warned and not _is_a_warning(line)]
    while end < len(lines) and kept and not kept[-1].strip("- "):
        kept.pop()
    return "\n".join(kept).strip("\n")


def _without_other_devices(lines: list[str]) -> list[str]:
    """Where lines are labelled by device, a label that stands alone covers the lines under it too."""
    labels = [_DEVICE_LABEL.match(line) for line in lines]
    if not any(label and label["mps"] for label in labels):
        return lines
    kept, is_under_another = [], False
    for line, label in zip(lines, labels, strict=True):
        if label:
            is_under_another = not label["mps"] and len(label["rest"].split()) <= 1 and label["rest"][-1:] in ":-="
        if not is_under_another and (not label or label["mps"]):
            kept.append(line)
    return kept


def _is_a_warning(line: str) -> bool:
    return "Warning: " in line or "warnings.warn" in line


def _begins_failure(line: str) -> bool:
    is_notice = line.startswith(("zsh: ", "Killed", "FAIL", "E  ")) or _FAILED_CHECK.match(line) or _SIGNAL.search(line)
    return bool(is_notice or TRACEBACK.match(line) or EXCEPTION.match(line) or _is_last_words(line))


def _is_last_words(line: str) -> bool:
    return bool(_ABORT.search(line) or _GPU_FAULT.search(line))


def _named_within(text: str) -> PastedFailure | None:
    """As in `mps failed: RuntimeError: no kernel`."""
    named = next((each for each in _NAMED.finditer(text) if each["message"]), None)
    return PastedFailure(named["type"], named["message"].strip()) if named else None


def _unnamed(text: str) -> PastedFailure | None:
    return next(
        (PastedFailure(name, found[0].strip()) for name, each in _UNNAMED.items() if (found := each.search(text))), None
    )


def _crash(lines: list[str]) -> PastedFailure | None:
    lines = [line for line in lines if not EXCEPTION.match(line)]
    text = "\n".join(lines)
    signal = signal_in(text) or ("SIGABRT" if _ABORT.search(text) else None)
    words = [line.strip() for line in lines if _is_last_words(line)]
    if not signal and not words:
        return None
    if not words and signal == "SIGABRT":  # such as `gmp: overflow in mpz type`
        words = [line for line in before_failure(text).split("\n")[-1:] if _LIBRARY_WORDS.match(line)]
    return PastedFailure(message="\n".join(words[:10]) or None, signal=signal, is_crash=True)


def _exception(lines: list[str]) -> PastedFailure | None:
    """The last exception of the first chain, which is the one that ended the program."""
    found, start = None, 0
    for index, line in enumerate(lines):
        if found and line.startswith(("During handling of", "The above exception")):
            found, start = None, index
        elif not found and (raised := EXCEPTION.match(line)):
            found = (raised, start, index)
    if not found:
        return None
    raised, start, index = found
    below = "\n".join(map(str.strip, lines[index + 1 : index + 3])) if raised["message"] is not None else ""
    statements, in_library = _own_statements(lines[start:index])
    message = (raised["message"] or "").strip() or below.strip() or None
    if not statements:
        return PastedFailure(raised["type"], message, in_library=in_library)
    return PastedFailure(raised["type"], message, statement=statements[-1], in_library=in_library, entry=statements[0])


def _own_statements(lines: list[str]) -> tuple[list[str], bool]:
    """From the outermost inwards, and whether the last frame is a library's."""
    statements, in_library = [], False
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        if frame := _FRAME.match(line):
            in_library = bool(_LIBRARY.search(frame["quoted"] or frame["bare"] or frame["old"] or ""))
            if frame["quoted"] and not in_library and following.strip() and not _FRAME.match(following):
                statements.append(following.strip())
        elif not in_library and (arrow := _ARROW.match(line)):
            statements.append(arrow["statement"].strip())
    return statements, in_library
