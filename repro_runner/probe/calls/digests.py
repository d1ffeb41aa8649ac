"""Runs a drafted program only until it has chosen its `calls`, and journals a digest of each."""

from __future__ import annotations

import ast
import hashlib
import re
import sys
from types import CodeType
from typing import Any

from repro_runner.probe.watcher import Watcher


def digest_of_sample(call: Any) -> str:
    """It covers the function's name, its options, and each tensor's layout and values."""
    import torch

    def described(tensor: Any) -> object:
        dense = tensor.detach().to_dense()
        values = dense.cpu().resolve_conj().resolve_neg().flatten().clone(memory_format=torch.contiguous_format)
        content = hashlib.sha256(values.view(torch.uint8).numpy().tobytes()).hexdigest()
        return tensor.dtype, list(tensor.shape), dense.stride(), dense.storage_offset(), tensor.requires_grad, content

    plain = call.with_tensors(described)
    text = re.sub(r" at 0x\w+", "", repr((plain.name, plain.args, sorted(plain.kwargs.items()))))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


class DigestWatcher(Watcher):
    def rewrite(self, tree: ast.Module) -> ast.Module:
        def chooses_calls(statement: ast.stmt) -> bool:
            return isinstance(statement, ast.Assign) and getattr(statement.targets[0], "id", None) == "calls"

        while tree.body and not chooses_calls(tree.body[-1]):
            tree.body.pop()
        return tree

    def watch(self, code: CodeType) -> None:
        self.execute(code)
        self.journal.note_call(digests=list(map(digest_of_sample, sys.modules["__main__"].calls)))
