"""What can still be run for a report that has no program of its own: a test that it names, or our draft for its op."""

import ast
import math
import re
from contextlib import suppress
from dataclasses import replace
from importlib.resources import files
from itertools import pairwise
from typing import Literal

from repro_runner.records.claims import MAX_FURTHER_TESTS, DisabledTest
from triagebot.report.claims.disabled import named_tests
from triagebot.report.claims.versions import VERSIONS_HEADING
from triagebot.report.patterns import pattern
from triagebot.report.spec import OmittedCase, OpHints, ReproSpec

MOST_CHARACTERS = 20_000  # from each end of the body
_PLACE = "the title and the body"

MOST_ELEMENTS = 2**32  # of a shape; a larger one would only exhaust the runner's memory
# The ops that torch has test samples for, without those that reports name in passing, such as `contiguous`.
OP_NAMES = files(__package__).joinpath("op_names.txt").read_text("ascii").split()

_ATEN_OP = pattern(r"(?a)\baten(?:::|\.)([A-Za-z_]\w{0,79})", "aten::index.Tensor", "flatten.default")
_NAME = pattern(
    r"(?a)(?<![\w/-])(?P<owner>(?:\w{0,30}\.){0,4})(?P<name>[A-Za-z]\w{0,59})(?![\w/-])",
    "torch.linalg.norm",
    "/usr/lib/norm",
)
_CODE_BLOCK = pattern(r"(?ms)(```|~~~).*?(?:\1|\Z)|^(?:    |\t|>>> )[^\n]*", "```\nx.sum()\n```", "Call `x.sum()`.")
_BY_LETTERS = {name.replace("_", ""): name for name in OP_NAMES} | {
    "sdpa": "scaled_dot_product_attention",
    "upsample": "interpolate",
    "multiheadattention": "multi_head_attention_forward",
}
_NAMESPACES = ("linalg", "fft", "special")

# These are English too. One counts where it is written as code, or is the first word of the title.
_EVERYDAY = """
add all angle any cat chunk clip clone combinations cond cosine cross diff dist divide dot equal expand exponential eye
fill fix full gaussian gradient greater inner inverse less linear log max maximum mean min minimum mode multiply narrow
negative norm normal ones outer pad positive put real repeat round select sign slice solve split square stack std sum
take threshold tile trace transpose uniform unique view where zeros bilinear embedding nonzero
"""
_NEVER_A_SUBJECT = "all any fix full gradient negative positive real where zeros ones normal stack mode"
_FACTORIES = ("rand", "zeros", "ones", "full", "arange", "linspace", "eye", "allclose", "isclose", "isnan", "equal")

_DTYPES = {name: name for name in ("float16", "bfloat16", "float32", "float64", "complex64", "bool", "uint8")}
_DTYPES |= {f"int{bits}": f"int{bits}" for bits in (8, 16, 32, 64)}
_DTYPES |= {"fp16": "float16", "half": "float16", "bf16": "bfloat16", "fp32": "float32", "fp64": "float64"}
_DTYPES |= {"boolean": "bool", "longtensor": "int64"}
_SIZES = r"\d{1,10}(?: ?, ?\d{1,10}){0,7}"
_SHAPE = pattern(
    r"(?:\b(?:shape[sd]?|sizes?)\b(?: of| is)?[ :=`]{0,3}|\b(?:tensor|input|and|by) `?|\b(?:randn?|ones|zeros))"
    rf"[(\[]{{1,2}}(?P<listed>{_SIZES})(?![\d.])"
    rf"|[(\[](?P<before>{_SIZES}),?[)\]]`? (?:\w+ )?(?:tensor|input|matri)"
    r"|(?<![\w.])(?<!kernel )(?P<crossed>\d{1,10}(?: ?[x\u00d7] ?\d{1,10}){1,7})(?!\w|\.\d| kernel| conv)",
    "of shape (2, 3)",
    "tensor([2, 3])",
)
_ELEMENTS = pattern(
    r"(?<![\w.,])(\d[\d,]{0,12}[km]?|2 ?(?:\*\*|\^) ?\d\d?) (?:elements|values|entries)\b",
    "over 2**16 elements",
    "some elements",
)
_RANK = pattern(
    r"(?P<above>(?:more than|above|over|>) ?)?"
    r"\b(?:(?P<before>\d)[- ]?(?:d|dims|dimensional|dimensions)|rank[- ](?P<after>\d))\b",
    "more than 4 dimensions",
    "conv3d",
)
_LAYOUTS: dict[Literal["non_contiguous", "channels_last", "offset"], tuple[str, ...]] = {
    "channels_last": ("channels last", "channel last"),
    "non_contiguous": ("non contiguous", "noncontiguous", "not contiguous", "strided", "transposed", "permuted"),
    "offset": ("offset", "sliced", "a slice", "slices"),
}
_OPTION = pattern(
    r"""\b([a-z_]{1,30})=(True|False|-?\d{1,6}(?:\.\d{1,6})?|"[\w-]{1,30}"|'[\w-]{1,30}')(?!\w|\.\d)""",
    "cumsum(x, dim=-1)",
    "cumsum(x, dim=axis)",
)
_NOT_OPTIONS = ("device", "dtype", "requires_grad")
_BACKWARD = {"backward", "backwards", "grad", "grads", "gradient", "gradients", "autograd"}


def without_own_code(spec: ReproSpec, body: str) -> ReproSpec:
    """Add the `test` or the `named_op` to a spec whose own code cannot run."""
    if spec.runnable or spec.test:
        return spec
    if len(body) > 2 * MOST_CHARACTERS:
        body = f"{body[:MOST_CHARACTERS]}\n{body[-MOST_CHARACTERS:]}"
    if tests := named_tests(spec.title, body):
        return _with_tests(spec, tests)
    # The output of collect_env lists the CPU's flags and other figures that read like dtypes and shapes.
    text = VERSIONS_HEADING.split(body.partition("Is debug build")[0], maxsplit=1)[0]
    op = named_op(spec.title[:1000], text, spec.error_message)
    if op is None or (spec.obstacle and not spec.missing):  # its own code is whole, and waits for something else
        return spec
    hints = op_hints(op, spec.title[:1000], text)
    if spec.symptom == "slow" and not (hints.shapes and spec.slowdown):
        return spec  # torch's samples are so small that any GPU is slower on them than the CPU
    return spec.model_copy(update={"named_op": op, "op_hints": hints, "sources": spec.sources | {"named_op": _PLACE}})


def _with_tests(spec: ReproSpec, tests: list[DisabledTest]) -> ReproSpec:
    """Add the first test and the others of its file to the spec, and list the rest as not run."""
    first, *others = tests
    further = [test for test in others if test.path == first.path][:MAX_FURTHER_TESTS]
    left_out = [test.label for test in others if test not in further]
    omitted = list(spec.omitted_cases)
    if left_out:
        label = left_out[0] if len(left_out) == 1 else f"{left_out[0]} and {len(left_out) - 1} more tests"
        omitted.append(
            OmittedCase(label=label, reason=f"a run takes one file, and {MAX_FURTHER_TESTS + 1} of its tests")
        )
    unused: dict[str, object] = {"code": "", "arguments": [], "repairs": [], "missing": [], "obstacle": None}
    sources = spec.sources | {"test": _PLACE, "symptom": _PLACE}
    read = {"test": replace(first, further=further), "symptom": "disabled_test", "sources": sources}
    return spec.model_copy(update={**read, "omitted_cases": omitted, **unused})


def named_op(title: str, text: str, error_message: str | None) -> str | None:
    """Return the op of the pasted error, or else the title's, or else the only one that the prose writes as code.

    A block of code that does not run calls many ops in passing, so it names none.
    """
    if in_error := _ATEN_OP.search(error_message or ""):
        return f"aten::{in_error[1]}"
    title = title.removeprefix("fix(")  # as a commit's subject begins
    in_title = _written_as_code(title) or _plain_words(title)
    in_text = _without_factories(_written_as_code(_CODE_BLOCK.sub("", text)))
    if in_title:
        ops = _without_factories(in_title)
        return next((op for op in ops if op in in_text), ops[0])
    return in_text[0] if len(in_text) == 1 else None


def _op_called(name: str) -> str | None:
    """Return the op for a name, such as `max_pool2d` for `MaxPool2d`. An in-place op keeps its underscore."""
    letters = name.lower().replace("_", "")
    op = _BY_LETTERS.get(letters) or _BY_LETTERS.get(re.sub(r"(?<=norm)\dd$|(?<=entropy)loss$|backward$", "", letters))
    return f"{op}_" if op and name.endswith("_") and not op.endswith("_") else op


def _written_as_code(text: str) -> list[str]:
    ops = [f"aten::{name}" for name in _ATEN_OP.findall(text)]
    for found in _NAME.finditer(text):
        around = text[found.start() - 1 : found.start()] + text[found.end() : found.end() + 1]
        op = _op_called(found["name"])
        if op and (found["owner"] or around == "``" or around.endswith("(")) and "aten" not in found["owner"]:
            namespace = found["owner"].rstrip(".").rpartition(".")[2]
            ops.append(f"{namespace}.{op}" if namespace in _NAMESPACES else op)
    return list(dict.fromkeys(ops))


def _plain_words(title: str) -> list[str]:
    words = re.findall(r"\w+", re.sub(r"\[[^\]]{0,40}\]|\b(?i:mps|bug)\b", " ", title), re.ASCII)
    ops = [op for word in words if (op := _op_called(word))]
    distinctive = [op for op in ops if op not in _EVERYDAY.split()]
    first = _op_called(words[0]) if words else None
    if distinctive:
        return distinctive
    # As in "mean is wrong" and "wrong results from mean".
    led_into = [_op_called(word) for before, word in pairwise(words) if before.lower() in ("from", "by")]
    return [op for op in [first, *led_into] if op and op not in _NEVER_A_SUBJECT.split()]


def _without_factories(ops: list[str]) -> list[str]:
    """Drop the ops that only make or compare tensors, unless no other is named."""
    return [op for op in ops if not op.startswith(_FACTORIES)] or ops


def op_hints(op: str, title: str, text: str) -> OpHints:
    said = f"{title}\n{text}"
    lowered = said.lower()
    spaced = lowered.replace("_", " ").replace("-", " ")
    shapes, options = _shapes(lowered), _options(op, said)
    rank = _rank(lowered)
    variants = [value.replace("-", "_") for value in options.values() if isinstance(value, str)]
    return OpHints(
        dtypes=_dtypes(lowered),
        shapes=shapes,
        rank=len(shapes[0]) if shapes else rank,
        layout=next((layout for layout, words in _LAYOUTS.items() if any(each in spaced for each in words)), None),
        options=options,
        words=sorted({*re.findall(r"[a-z]\w{1,30}", title.lower()[:300], re.ASCII), *variants}),
        backward=not _BACKWARD.isdisjoint(re.findall(r"[a-z]+", f"{op} {lowered}")),
    )


def _rank(text: str) -> int | None:
    found = _RANK.search(text)
    if found is None:
        return None
    stated = int(found["before"] or found["after"])
    return stated + 1 if found["above"] else stated


def _dtypes(text: str) -> list[str]:
    words = re.findall(r"\w+", text.replace("torch.long", "int64").replace("long tensor", "int64"))
    return list(dict.fromkeys(_DTYPES[word] for word in words if word in _DTYPES))[:4]


def _shapes(text: str) -> list[list[int]]:
    """Return the first two shapes that are written out, or else one row just over a stated number of elements."""
    shapes: list[list[int]] = []
    for found in _SHAPE.finditer(text):
        shape = [int(size) for size in re.findall(r"\d+", found["listed"] or found["before"] or found["crossed"])]
        if shape not in shapes:
            shapes.append(shape)
    if not shapes and (stated := _ELEMENTS.search(text)):
        power = re.fullmatch(r"2\D*[*^] ?(\d+)", stated[1])
        digits = stated[1].replace(",", "").replace("k", "000").replace("m", "000000")
        shapes = [[1 + (2 ** int(power[1]) if power else int(digits))]]
    return [shape for shape in shapes[:2] if math.prod(max(size, 1) for size in shape) <= MOST_ELEMENTS]


def _options(op: str, text: str) -> dict[str, bool | int | float | str]:
    """Return the literal keyword arguments of the op's first call that has any, or else those anywhere in the text."""
    calls = re.findall(rf"\b{re.escape(re.split('[.:]', op)[-1])}\(([^\n`]{{0,300}})", text)
    options: dict[str, bool | int | float | str] = {}
    for name, value in next(filter(None, map(_OPTION.findall, [*calls, text])), [])[:8]:
        if name not in _NOT_OPTIONS:
            with suppress(SyntaxError):  # a number with a leading zero
                options.setdefault(name, ast.literal_eval(value))
    return options
