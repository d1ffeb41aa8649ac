"""One run of the script in a fresh process, and how it ended."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeVar

from repro_runner.judge.events import Event, Milestone, Raised, TorchImported
from repro_runner.judge.statements import fixed_texts
from repro_runner.probe.backends import BACKENDS, Backend
from repro_runner.probe.failures import FALLS_BACK
from repro_runner.probe.journal import PROGRAM_FILE
from repro_runner.records.base import Device
from repro_runner.records.evidence import Failure
from repro_runner.records.repro import Exit

E = TypeVar("E", bound=Event)

PRINTED_CHARACTERS = 1500
_STACK_LINE = re.compile(rf'{re.escape(PROGRAM_FILE)}", line (\d{{1,9}}) in')
_REFERENCE = re.compile(rb'^{"reference_of": "([\w:.]{1,200})"}$', re.M)
_FAULTS = {"Segmentation": "SIGSEGV", "Floating": "SIGFPE", "Bus": "SIGBUS", "Illegal": "SIGILL"}
_FALLS_BACK = re.compile(FALLS_BACK, re.I)
_FROM_CPP = re.compile(r"\(Triggered internally at|^\[W")
# As in "The operator 'aten::sort' ...", "MPS: nonzero op ..." and "linalg_qr: ...".
_OP_IN_A_WARNING = re.compile(r"operator '?([\w:.]+)|((?:[A-Z][a-z]+ )?\w+) op\b|^(?!MPS)([\w.]+)(?::| is )")


@dataclass(frozen=True)
class Trial:
    device: Device
    exit: Exit
    events: list[Event]
    samples: bytes = b""
    stack: str = ""
    """What faulthandler wrote."""
    checks_ops: bool = False
    calls: bytes = b""
    """What the recorder or the replayer of calls wrote."""
    under_way: bytes = b""
    """The calls and the references that had not returned when the process ended, the innermost last."""

    def all(self, kind: type[E]) -> list[E]:
        return [event for event in self.events if isinstance(event, kind)]

    def first(self, kind: type[E]) -> E | None:
        return next(iter(self.all(kind)), None)

    def raised(self, how: str) -> list[Raised]:
        return [event for event in self.all(Raised) if event.event == how]

    @property
    def reference(self) -> str:
        """The op whose reference was being computed when the process ended."""
        found = _REFERENCE.search(self.under_way)
        return found[1].decode() if found else ""

    @property
    def backend(self) -> Backend:
        return BACKENDS[self.device]

    @property
    def _has_gpu_fault(self) -> bool:
        return re.search(self.backend.gpu_fault, self.exit.stderr) is not None

    @property
    def _raised_gpu_fault(self) -> Failure | None:
        for error in self.exceptions:
            if re.search(self.backend.gpu_fault, error.message):
                return Failure(kind="crash", name="GPU fault", message=error.message, lines=error.lines)
        return None

    @property
    def torch(self) -> TorchImported | None:
        return self.first(TorchImported)

    @property
    def finished(self) -> bool:
        return Milestone(event="finished") in self.events

    @property
    def used_gpu(self) -> bool:
        return Milestone(event="gpu_used") in self.events

    @property
    def was_cut(self) -> bool:
        """Whether the check of values ended a loop early."""
        return Milestone(event="loop_cut") in self.events

    @property
    def was_warmed_up(self) -> bool:
        return Milestone(event="warmed_up") in self.events

    @property
    def exceptions(self) -> list[Failure]:
        """Those that the script caught too: reporters often catch the error to print it."""
        return [event.failure for event in self.raised("exception") + self.raised("caught")]

    def fallback_ops(self, program: str) -> set[str]:
        """Returns the ops that torch warned it would run on the CPU. A warning counts even if it names none."""
        own_words = list(filter(_FALLS_BACK.search, fixed_texts(program)))
        ops = set()
        for line in filter(_FALLS_BACK.search, self.exit.stderr.splitlines()):
            # Python gives the program's line for torch's warnings too, so only the words tell whose it is.
            is_the_programs = line.strip() in program or any(words in line for words in own_words)
            if _FROM_CPP.search(line) or not is_the_programs:
                named = _OP_IN_A_WARNING.search(line.rpartition("Warning: ")[2][:200])
                ops.add("".join(named.groups("")) if named else "an op")
        return ops

    @cached_property
    def crash(self) -> Failure | None:
        """A fatal signal, a GPU fault, whether printed or raised, or a library's own exit."""
        ended = self.finished or self.raised("exception") or self.raised("exit")
        if self.exit.stopped_by or self.stall:
            return None
        if self.exit.signal:
            return self._with_stack("crash", self.exit.signal)
        if self.stack.startswith("Fatal"):
            return self._with_stack("crash", "a worker's fatal signal")
        if self._raised_gpu_fault:
            return self._raised_gpu_fault
        if self._has_gpu_fault:
            return self._with_stack("crash", "GPU fault")
        return self._with_stack("crash", f"exit status {self.exit.code}") if self.exit.code and not ended else None

    @property
    def signals(self) -> set[str]:
        """The fatal one, and any before it: a library's handler may answer one signal by aborting."""
        first = {name for words, name in _FAULTS.items() if self.stack.startswith(f"Fatal Python error: {words}")}
        return first | ({self.exit.signal} if self.exit.signal else set())

    @property
    def stall(self) -> Failure | None:
        return self._with_stack("stall", "stall") if self.stack.startswith("Timeout") else None

    @property
    def failure(self) -> Failure | None:
        """What kept the program from its end. A signal while Python shuts down afterwards did not."""
        raised = self.raised("exception") + [event for event in self.raised("exit") if event.status]
        if raised:
            return raised[0].failure
        at_shutdown = self.finished and self.exit.signal and not self._has_gpu_fault
        return self.stall or (None if at_shutdown else self.crash)

    @property
    def printed(self) -> str:
        """The whole lines at the end of its output that fit a Result."""
        text = self.exit.stdout
        if len(text) <= PRINTED_CHARACTERS:
            return text
        end = text[-PRINTED_CHARACTERS:]
        return end.partition("\n")[2] if "\n" in end.rstrip() else end

    @property
    def last_words(self) -> str:
        lines = [line[:400] for line in self.exit.stderr.splitlines() if line.strip()]
        return "\n".join([line for line in lines if not line.startswith(("frame #", " "))][-4:])

    def _with_stack(self, kind: Literal["crash", "stall"], name: str) -> Failure:
        lines = [int(line) for line in _STACK_LINE.findall(self.stack)][:100][::-1]
        stack = re.sub(r'File "[^"]*/(?=[^/"]*")', 'File "', self.stack.partition("\nExtension modules")[0])
        message = self.last_words if kind == "crash" else ""
        return Failure(kind, name, message, lines, stack)
