"""The exception or crash that a report shows."""

import re
from dataclasses import dataclass

from triagebot.report.lines import EXCEPTION, TRACEBACK

OUT_OF_MEMORY = re.compile(
    r"out[ -]of[ -](?:\w{1,12} )?memory|OutOfMemory|\bOOMs?\b|Insufficient Memory|can't allocate memory", re.I
)
_SIGNALS = {
    "SIGSEGV": r"segmentation fault|segfault|SIGSEGV|EXC_BAD_ACCESS|(?:exit code|status) (?:139|-11)\b",
    "SIGABRT": r"zsh: abort|Abort trap|^\s*+Aborted\b|Python error: Aborted|\d ++abort\b|SIGABRT|(?:exit code|status) (?:134|-6)\b",
    "SIGFPE": r"floating[ -]point exception|SIGFPE",
    "SIGBUS": r"bus error|SIGBUS",
    "SIGILL": r"illegal (?:hardware )?instruction|SIGILL",
    "SIGTRAP": r"trace trap|Trace/BPT trap|SIGTRAP",
}
_SIGNAL = re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in _SIGNALS.items()), re.I | re.M)
_ABORT = re.compile(
    r"failed assertion|Assertion failed: |LLVM ERROR|libc\+\+abi|terminate called|Terminating app due to|"
    r"double free|malloc: \*\*\*|free\(\): invalid|malloc\(\): |corrupted (?:size|double)"
)
_GPU_FAULT = re.compile(r"command buffer exited with error|: error: '?mps[._]|^loc\(.{0,500}error: ", re.M)
_NOISE = re.compile(
    r"\s*+(?:frame #|\* |Exception raised from|<omitting|zsh: |\[\d+\] |[$%>] |\d++ ++\S++ ++0x|Thread |Current thread|"
    r"Process |Extension modules|warnings\.warn)|.{0,300}(?:Warning: |resource_tracker)"
)
_IN_PROSE = re.compile(r"\b(?P<type>[A-Z]\w{1,60}Error)\b(?:[`'\"*]{0,2}: ?(?P<message>[^`\n]{3,1000}))?")
_UNSUPPORTED = re.compile(
    r"(?:The operator )?['`\"]?\w{1,30}::[\w.]{1,100}['`\"]? is not current(?:ly)? implemented for the MPS.{0,500}"
)
_FRAME = re.compile(
    r"\s*+(?:File \"(?P<quoted>[^\"]{1,500})\", line|File (?P<bare>\S{1,500}):\d|(?P<cell>Cell In|Input In|<ipython)|(?P<old>[~/]\S{1,500}) in )"
)
_LIBRARY = re.compile(r"-packages|/lib/python|(?:^|/)torch/|<frozen")
_ARROW = re.compile(r"\s*+-{1,6}> {0,6}\d++ (?P<statement>.*)")
_COMPARISON = re.compile(r"not (?:close|equal)|Mismatch|allclose|differ|!=|not true", re.I)


@dataclass(frozen=True)
class Failure:
    error_type: str | None = None
    """None for a crash."""
    message: str | None = None
    signal: str | None = None
    statement: str | None = None
    in_library: bool = False

    @property
    def is_out_of_memory(self) -> bool:
        return self.error_type == "MemoryError" or bool(OUT_OF_MEMORY.search(f"{self.error_type} {self.message}"))

    @property
    def is_failed_check(self) -> bool:
        """The reporter's own comparison, and not an assertion inside a library."""
        if self.error_type == "GradcheckError":
            return True
        own = "assert" in (self.statement or "") or _COMPARISON.search(self.message or "") or not self.in_library
        return self.error_type == "AssertionError" and bool(own)


def failure_in_output(text: str) -> Failure | None:
    lines = [line[:2000] for line in text.split("\n")]
    return _crash(lines) or _exception(lines) or _unsupported(text)


def failure_in_prose(text: str) -> Failure | None:
    """A failure that is quoted in a sentence, or in a comment in the code."""
    if unsupported := _unsupported(text):
        return unsupported
    if _ABORT.search(text):
        quoted = re.search(r"(?:failed assertion|LLVM ERROR).{0,500}", text)
        return Failure(message=quoted[0] if quoted else None, signal=signal_in(text) or "SIGABRT")
    named = _IN_PROSE.search(text)
    return Failure(named["type"], (named["message"] or "").strip() or None) if named else None


def signal_in(text: str) -> str | None:
    found = _SIGNAL.search(text)
    return found.lastgroup if found else None


def before_failure(text: str) -> str:
    """What the program itself printed: the text up to its traceback or its last words, without warnings."""
    lines = text.split("\n")
    end = next((n for n, line in enumerate(lines) if _begins_failure(line[:2000])), len(lines))
    kept = [line for line in lines[:end] if "Warning: " not in line and "warnings.warn" not in line]
    while end < len(lines) and kept and not kept[-1].strip("- "):
        kept.pop()
    return "\n".join(kept).strip("\n")


def _begins_failure(line: str) -> bool:
    return bool(TRACEBACK.match(line) or EXCEPTION.match(line) or _is_last_words(line) or _SIGNAL.search(line))


def _is_last_words(line: str) -> bool:
    return bool(_ABORT.search(line) or _GPU_FAULT.search(line))


def _unsupported(text: str) -> Failure | None:
    found = _UNSUPPORTED.search(text) if "implemented for the MPS" in text else None
    return Failure("NotImplementedError", found[0]) if found else None


def _crash(lines: list[str]) -> Failure | None:
    lines = [line for line in lines if not EXCEPTION.match(line)]
    text = "\n".join(lines)
    signal = signal_in(text) or ("SIGABRT" if _ABORT.search(text) else None)
    words = [line.strip() for line in lines if _is_last_words(line)]
    if not signal and not words:
        return None
    # Without a known prefix, only a line such as `gmp: overflow in mpz type` before an abort is the library's.
    last = [line for line in before_failure(text).split("\n")[-1:] if re.match(r"[\w.()+-]+: [a-z]+ [a-z]", line)]
    words = words or [line for line in last if signal == "SIGABRT" and not _NOISE.match(line)]
    return Failure(message="\n".join(words[:10]) or None, signal=signal)


def _exception(lines: list[str]) -> Failure | None:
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
    message = (raised["message"] or "").strip() or "\n".join(map(str.strip, lines[index + 1 : index + 3])).strip()
    statement, in_library = _innermost_own_statement(lines[start:index])
    return Failure(raised["type"], message if raised["message"] is not None else None, None, statement, in_library)


def _innermost_own_statement(lines: list[str]) -> tuple[str | None, bool]:
    statement, in_library = None, False
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        if frame := _FRAME.match(line):
            in_library = bool(_LIBRARY.search(frame["quoted"] or frame["bare"] or frame["old"] or ""))
            if frame["quoted"] and not in_library and following.strip() and not _FRAME.match(following):
                statement = following.strip()
        elif not in_library and (arrow := _ARROW.match(line)):
            statement = arrow["statement"].strip()
    return statement, in_library
