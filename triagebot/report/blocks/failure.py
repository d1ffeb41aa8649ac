"""The exception or crash in a piece of pasted output, or quoted in a sentence."""

from dataclasses import dataclass

from repro_runner.judge.memory_errors import DAMAGED_HEAP, EXHAUSTED, OVERSIZE
from repro_runner.records.base import Symptom
from triagebot.report.patterns import pattern, phrase
from triagebot.report.python.lines import EXCEPTION, TRACEBACK, warning_end

_LONGEST_LINE = 2000
_EXIT = r"(?:exit code|status) "
_SIGNAL = phrase(
    rf"(?P<SIGSEGV>segmentation fault|segfault|SIGSEGV|EXC_BAD_ACCESS|AddressSanitizer|{_EXIT}(?:139|-11)\b)"
    rf"|(?P<SIGABRT>zsh: abort|Abort trap|^ {{0,8}}Aborted\b|error: Aborted|\d {{1,4}}abort\b|SIGABRT"
    rf"|{_EXIT}(?:134|-6)\b)"
    r"|(?P<SIGFPE>(?:floating[ -]point|arithmetic) exception|\b(?:SIG)?FPE\b)|(?P<SIGBUS>bus error|SIGBUS)"
    r"|(?P<SIGILL>illegal (?:hardware )?instruction|SIGILL)|(?P<SIGTRAP>trace trap|Trace/BPT trap|SIGTRAP)",
    "Process finished with exit code 139",
    "Process finished with exit code 1",
)
# A shell's notice repeats the command, and people name their script after the crash.
_SCRIPT = pattern(r"\bpython[\d.]{0,5} [\w./-]++|(?<![\w.-])[\w.-]++(?<=\.py)", "python3 segfault", "a segfault")
# What a native library prints as it fails. The process may outlive a fault of the GPU, but not an abort.
_LAST_WORDS = pattern(
    r"(?m)(?P<abort>failed assertion|Assertion failed: |LLVM ERROR|libc\+\+abi|terminate called|Terminating app due to"
    rf"|double free|malloc: \*\*\*|{DAMAGED_HEAP.pattern})"
    r"|command buffer exited with error|: error: '?mps[._]|^loc\(.{0,500}error: ",
    "MPSNDArray.mm:88: failed assertion `x'",
    "n > 0 INTERNAL ASSERT FAILED",
)
_NAMED = pattern(
    r"\b(?P<type>_?[A-Z]\w{1,60}Error)\b(?:[`'\"*]{0,2}: ?(?P<message>[^`\n]{3,1000}))?",
    "I get `TypeError`: no kernel",
    "I get an Error: no kernel",
)
# Messages that people paste without the exception's class, which is the name of the group.
_UNNAMED = pattern(
    r"(?P<NotImplementedError>(?:The operator )?\W?\b\w{1,30}::[\w.]{1,100}\W? is not current(?:ly)? implemented"
    r" for[^`\n]*|Could not run '\w{1,30}::[\w.]{1,100}' with arguments from.*)"
    r"|(?P<RuntimeError>(?:INTERNAL ASSERT FAILED|MPS backend out of memory|Placeholder storage has not been"
    r"|Invalid buffer size)[^`\n]*)"
    r"|(?P<TypeError>(?:Cannot convert a MPS Tensor to float64|Trying to convert \w{1,30} to the MPS)[^`\n]*)",
    "'aten::qr' is not currently implemented for the MPS device",
    "'aten::qr' is not currently supported on the MPS backend and will fall back",
)
_FAILED_CHECK = pattern(
    r"(?m)^(?:E {2,8}assert |FAILED \S+ - assert |Mismatched elements: |Tensor-likes are not ).*",
    "Mismatched elements: 1 / 5",
    "assert x == 1",
)
_CAUGHT = phrase(
    r"^.{0,60}?\b(?:error|exception|failed|raised|caught)\b[^:\n]{0,30}(?::| -)\s(?P<message>[a-z]\S* \S+ .+)"
    r"|^mps\W{1,3}(?P<type>\w{1,60}Error)\W{1,3}(?P<rest>.+)",
    "mps failed: there is no kernel",
    "max error: 0.5 at row 3",
)
# A script that tries each device in turn labels its lines.
_DEVICE_LABEL = phrase(
    r"^\W{0,8}(?:(?:\w{1,20} )?(?:on|device:?) (?:the )?)?(?:(?P<mps>mps)|cpu|cuda)\b(?P<rest>.*)",
    "Running on CPU:",
    "tensor(1., device='mps:0')",
)
_FRAME = pattern(
    r"^\s*+(?:File \"(?P<quoted>[^\"]{1,500})\", line|File (?P<bare>\S{1,500}):\d|Cell In|Input In|<ipython"
    r"|(?P<old>\S{1,500}\.py) in |-{1,6}> {0,6}\d++ (?P<statement>.*))",
    "----> 3 loss.backward()",
    "File not found",
)
_LIBRARY = pattern(
    r"-packages|/torchinductor_|/lib/python|(?:^|/)torch/|<frozen", "/site-packages/a.py", "/Users/me/pytorch_bug.py"
)
_COMPARISON = phrase(r"not (?:close|equal|true)|Mismatch|allclose|differ|!=", "are not close", "is not supported")
_BY_TYPE: dict[str | None, Symptom] = {"NotImplementedError": "unsupported_op", "KeyboardInterrupt": "hang"}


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
        if self.is_failed_check:
            return "wrong_result"
        return _BY_TYPE.get(self.error_type, "exception")

    @property
    def is_out_of_memory(self) -> bool:
        return bool(EXHAUSTED.search(f"{self.error_type} {self.message}"))

    @property
    def is_oversize(self) -> bool:
        return bool(OVERSIZE.search(self.message or ""))

    @property
    def is_failed_check(self) -> bool:
        """Whether it is the reporter's own comparison, and not an assertion inside a library."""
        statement = self.statement or ""
        if self.error_type == "GradcheckError" or (statement.startswith("raise ") and not self.in_library):
            return True
        is_own = "assert" in statement or _COMPARISON.search(self.message or "") or not self.in_library
        return self.error_type == "AssertionError" and bool(is_own)


def failure_in_output(text: str) -> PastedFailure | None:
    lines = [line[:_LONGEST_LINE] for line in text.split("\n") if "Warning: " not in line[:500]]
    lines = _without_other_devices(lines)
    clipped = "\n".join(lines)
    return _crash(lines) or _exception(lines) or _message_within(clipped) or _caught(clipped)


def failure_in_prose(text: str) -> PastedFailure | None:
    last_words = _LAST_WORDS.search(text)
    if last_words:
        return PastedFailure(message=text[last_words.start() :], signal=_signal_of_crash(text), is_crash=True)
    if "(core dumped)" in text:
        return PastedFailure(signal=signal_in(text), is_crash=True)
    named = _NAMED.search(text)
    return _message_within(text) or (PastedFailure(named["type"]) if named else None)


def signal_in(text: str) -> str | None:
    """Find the signal that the words name. One who names several does not know which it was."""
    signals = set(_signals(text))
    return signals.pop() if len(signals) == 1 else None


def _signals(text: str) -> list[str | None]:
    return [found.lastgroup for found in _SIGNAL.finditer(_SCRIPT.sub("", text))]


def before_failure(text: str) -> str:
    """Return what the program itself printed: the text up to its traceback or last words, without warnings."""
    lines = text.split("\n")
    kept: list[str] = []
    skip_until = 0
    for number, line in enumerate(lines):
        if _begins_failure(line[:_LONGEST_LINE]):
            while kept and not kept[-1].strip("- "):  # IPython rules a line above its traceback
                kept.pop()
            break
        skip_until = max(skip_until, warning_end(lines, number))
        if number >= skip_until and "Warning: " not in line and "warnings.warn" not in line:
            kept.append(line)
    return "\n".join(kept).strip("\n")


def _without_other_devices(lines: list[str]) -> list[str]:
    """Drop the lines that are labelled as another device's. A label by itself covers the lines under it."""
    labels = [_DEVICE_LABEL.match(line) for line in lines]
    if not any(label and label["mps"] for label in labels):
        return lines
    kept, is_under_another = [], False
    for line, label in zip(lines, labels, strict=True):
        if label:
            rest = label["rest"]
            stands_alone = rest.endswith(":") or (len(rest.split()) <= 1 and rest[-1:] in "-=")
            is_under_another = stands_alone and not label["mps"]
        if not is_under_another and (not label or label["mps"]):
            kept.append(line)
    return kept


def _begins_failure(line: str) -> bool:
    beginnings = (TRACEBACK.match, EXCEPTION.match, _FAILED_CHECK.match, _SIGNAL.search, _LAST_WORDS.search)
    return line.startswith(("zsh: ", "Killed", "FAIL", "E  ")) or any(begins(line) for begins in beginnings)


def _message_within(text: str) -> PastedFailure | None:
    """Find an error's message in the middle of a line, as in `mps failed: RuntimeError: no kernel`."""
    for named in _NAMED.finditer(text):
        if named["message"]:
            return PastedFailure(named["type"], named["message"].strip(" *"))
    unnamed = _UNNAMED.search(text)
    return PastedFailure(unnamed.lastgroup, unnamed[0].strip()) if unnamed else None


def _caught(text: str) -> PastedFailure | None:
    """Find a failure that a test runner or the script itself caught, and printed in its own way."""
    check = _FAILED_CHECK.search(text)
    if check:
        return PastedFailure("AssertionError", check[0] if check[0].startswith("Tensor") else None)
    caught = _CAUGHT.search(text)
    return PastedFailure(caught["type"], (caught["message"] or caught["rest"]).strip()) if caught else None


def _signal_of_crash(text: str) -> str | None:
    has_aborted = any(found["abort"] for found in _LAST_WORDS.finditer(text))
    return next(iter(_signals(text)), "SIGABRT" if has_aborted else None)


def _crash(lines: list[str]) -> PastedFailure | None:
    lines = [line for line in lines if not EXCEPTION.match(line)]
    text = "\n".join(lines)
    signal = _signal_of_crash(text)
    words = [line.strip() for line in lines if _LAST_WORDS.search(line)]
    if not signal and not words:
        return None
    return PastedFailure(message="\n".join(words[:10]) or None, signal=signal, is_crash=True)


def _exception(lines: list[str]) -> PastedFailure | None:
    """Find the exception that ended the program, which is the last of the first chain."""
    raised, start, end = None, 0, 0
    for index, line in enumerate(lines):
        if raised and line.startswith(("During handling of", "The above exception")):
            raised, start = None, index
        elif not raised:
            raised, end = EXCEPTION.match(line), index
    if not raised:
        return None
    message = raised["message"]
    if message is not None and (not message.strip() or message.endswith("raised:")):  # it goes on in the next line
        message = "\n".join(map(str.strip, [message, *lines[end + 1 : end + 3]]))
    message = (message or "").strip() or None
    statements, in_library = _own_statements(lines[start:end])
    if not statements:
        return PastedFailure(raised["type"], message, in_library=in_library)
    return PastedFailure(raised["type"], message, statement=statements[-1], in_library=in_library, entry=statements[0])


def _own_statements(lines: list[str]) -> tuple[list[str], bool]:
    """Return the reporter's statements, outermost first, and whether the last frame is a library's."""
    statements, in_library = [], False
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        frame = _FRAME.match(line)
        if not frame:
            continue
        statement = frame["statement"]
        if statement is None:
            in_library = bool(_LIBRARY.search(frame["quoted"] or frame["bare"] or frame["old"] or ""))
        if frame["quoted"] and not _FRAME.match(following):
            statement = following
        if statement and statement.strip() and not in_library:
            statements.append(statement.strip())
    return statements, in_library
