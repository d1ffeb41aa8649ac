"""A call of an op or a torch function as plain data, which is checked whenever it is read."""

from __future__ import annotations

import ast
import base64
import keyword
import math
import re
import struct
from dataclasses import dataclass, field, replace
from typing import Any, Callable

MOST_TENSORS, MOST_ARGUMENTS, MOST_DIMENSIONS, DEEPEST_NESTING = 64, 512, 16, 6
LARGEST_COUNT = 2**40
MOST_SAVED_BYTES = 4 * 2**20  # of one call
FEW_VALUES = 64  # so many are written into a program, and not into a file
# Each dtype's code in the struct module. bfloat16 is the upper half of a float32, and a complex number is two parts.
VALUE_CODES = {
    "float16": "e",
    "bfloat16": "H",
    "float32": "f",
    "float64": "d",
    "complex64": "ff",
    "complex128": "dd",
    "bool": "?",
    "uint8": "B",
    "int8": "b",
    "int16": "h",
    "int32": "i",
    "int64": "q",
}
# Those in which a function is known by its name, the plainest first.
TORCH_NAMESPACES = (
    *("torch.nn.functional", "torch.linalg", "torch.fft", "torch.special", "torch.sparse", "torch", "torch.Tensor"),
)
SPARSE_MAKERS = {"sparse_coo": "to_sparse", "sparse_csr": "to_sparse_csr", "sparse_csc": "to_sparse_csc"}
WORD = r"[A-Za-z_][A-Za-z0-9_]{0,79}"
# No torch mode sees a call of these, so the recorder wraps them.
UNSEEN_FUNCTIONS = ("torch.from_numpy", "torch.jit.trace")
FUNCTION_PATH = "|".join(
    [
        rf"torch\.ops\.{WORD}\.{WORD}\.{WORD}",
        *(rf"{re.escape(namespace)}\.{WORD}" for namespace in TORCH_NAMESPACES),
        *map(re.escape, UNSEEN_FUNCTIONS),
    ]
)
# Functions that reach files or code are never part of a call, whatever the recording says.
NOT_A_COMPUTATION = re.compile(r"load|save|file|import|compile|library|share_memory|print|reduce_ex|attr")
# An option such as "mean", or einsum's "...ij,jk->...ik". It can name no file and end no literal.
OPTION_TEXT = r"(\.\.\.|[A-Za-z0-9_ ,>-]){0,60}"
ARRAY_DTYPE = r"[a-z]{1,12}[0-9]{0,3}(\[[a-zA-Z]{1,2}\])?"  # numpy's, such as datetime64[s]


class NotRecordable(ValueError):
    """The call holds something that plain data cannot, or that no program of ours may hold."""


def require_recordable(holds: object, what: str) -> None:
    if not holds:
        raise NotRecordable(what)


def is_text_like(pattern: str, text: object) -> bool:
    return isinstance(text, str) and re.fullmatch(pattern, text) is not None


def is_count(value: Any) -> bool:
    return type(value) is int and 0 <= value <= LARGEST_COUNT


def is_plain_number(value: Any) -> bool:
    return type(value) is float or (type(value) in (int, bool) and abs(value) <= 2**64)


def is_plain_layer(text: Any) -> bool:
    """A class's name with literal options, such as `Linear(8, 8, bias=True)`."""
    if not is_text_like(r"[A-Z][A-Za-z0-9]{0,40}\([A-Za-z0-9_ ,.=()-]{0,200}\)", text):
        return False
    try:
        call: Any = ast.parse(text, mode="eval").body
        for option in [*call.args, *(each.value for each in call.keywords)]:
            ast.literal_eval(option)
        return isinstance(call.func, ast.Name)
    except (SyntaxError, ValueError, AttributeError):
        return False


def dense_strides(shape: tuple[int, ...], order: list[int] | None = None) -> tuple[int, ...]:
    """Strides with no gaps. `order` lists the dimensions from the outermost in memory to the innermost."""
    strides, step = [0] * len(shape), 1
    for dimension in reversed(order or range(len(shape))):
        strides[dimension] = step
        step *= max(shape[dimension], 1)
    return tuple(strides)


@dataclass(frozen=True)
class TensorSpec:
    """A tensor's form, and enough about its values to draw others like them."""

    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0
    on_device: bool = True
    requires_grad: bool = False
    layout: str = "strided"
    density: float = 1.0
    low: float = -1
    high: float = 1
    data: bytes | None = field(default=None, repr=False)
    """The real values: the storage up to the tensor's last element, in `data_dtype`."""
    data_dtype: str | None = None
    growing: tuple[int, ...] = ()
    """The dimensions, counted from the end, that are longer by one in each step of a leak's loop."""

    def __post_init__(self) -> None:
        require_recordable(is_text_like(WORD, self.dtype), "a dtype")
        require_recordable(len(self.shape) == len(self.strides) <= MOST_DIMENSIONS, "a rank")
        require_recordable(all(map(is_count, [*self.shape, *self.strides, self.offset])), "a size")
        require_recordable(is_count(self.elements) and is_count(self.extent), "a size")
        require_recordable(self.layout == "strided" or self.layout in SPARSE_MAKERS, "a layout")
        require_recordable(all(type(each) is int and each < 0 for each in self.growing), "a dimension")
        numbers = (self.low, self.high, self.density, self.on_device, self.requires_grad)
        require_recordable(all(is_plain_number(number) and math.isfinite(number) for number in numbers), "a range")
        if self.data is not None:
            require_recordable(self.data_dtype in VALUE_CODES, "the dtype of saved values")
            require_recordable(len(self.data) == self.extent * value_bytes(str(self.data_dtype)), "saved values")

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def growing_dimensions(self) -> list[int]:
        """Counts them from the start. Where a change of rank has merged one into the first, the first grows."""
        return sorted({max(len(self.shape) + each, 0) for each in self.growing}) if self.shape else []

    def shape_at(self, step: int) -> tuple[int, ...]:
        return tuple(size + step * (at in self.growing_dimensions) for at, size in enumerate(self.shape))

    @property
    def extent(self) -> int:
        """How many elements of its storage lie before its end."""
        span = sum((size - 1) * step for size, step in zip(self.shape, self.strides))
        return self.offset + span + 1 if self.elements else 0

    @property
    def is_float(self) -> bool:
        return self.dtype in ("float16", "bfloat16", "float32", "float64")

    @property
    def memory_order(self) -> list[int]:
        return sorted(range(len(self.shape)), key=lambda dimension: -self.strides[dimension])

    @property
    def is_contiguous(self) -> bool:
        return self.has_strides(dense_strides(self.shape))

    def has_strides(self, strides: tuple[int, ...]) -> bool:
        """The stride of a dimension of one element means nothing."""
        steps = zip(self.shape, self.strides, strides)
        return not self.elements or all(own == other for size, own, other in steps if size > 1)

    def describe(self) -> str:
        if self.layout != "strided":
            return f"{self.dtype} shape={self.shape} {self.layout}"
        offset = f" offset={self.offset}" if self.offset else ""
        return f"{self.dtype} shape={self.shape} strides={self.strides}{offset}"


def value_bytes(dtype: str) -> int:
    return struct.calcsize("<" + VALUE_CODES[dtype])


def argument_leaves(argument: Any, depth: int = 0) -> list[Any]:
    require_recordable(depth <= DEEPEST_NESTING, "deep nesting")
    if isinstance(argument, dict) and list(argument) in (["tuple"], ["slice"]):
        require_recordable(isinstance(next(iter(argument.values())), list), "an argument")
        return argument_leaves(next(iter(argument.values())), depth)
    if isinstance(argument, list):
        return [leaf for part in argument for leaf in argument_leaves(part, depth + 1)]
    return [argument]


def map_arguments(change: Callable[[Any], Any], argument: Any) -> Any:
    if isinstance(argument, dict) and list(argument) in (["tuple"], ["slice"]):
        return {kind: map_arguments(change, parts) for kind, parts in argument.items()}
    if isinstance(argument, list):
        return [map_arguments(change, part) for part in argument]
    return change(argument)


@dataclass(frozen=True)
class RecordedCall:
    """An argument is None, a number, an option's text, a list, or a dict with one of these keys.

    `tensor` is a position in `tensors`, `constant` a name below torch such as a dtype, and `device` says whether it is
    the tested device or the CPU. `complex`, `tuple`, `slice` and `ellipsis` are Python's. `array` is a numpy array's
    dtype and then its sizes, and `layer` is how a layer of `torch.nn` is made. `stepped` is a number that changes with
    each step of a leak's loop.
    """

    op: str
    """What a comment calls it, such as `aten::gelu`."""
    function: str
    """What Python calls, such as `torch.ops.aten.gelu.default` or `torch.nn.functional.gelu`."""
    args: list[Any]
    kwargs: dict[str, Any]
    tensors: tuple[TensorSpec, ...]
    returns_nothing: bool = False
    returns_several: bool = False
    with_backward: bool = False
    """The result's sum is differentiated too."""
    namesake: str | None = None
    """The public function that has this op's name, and perhaps its arguments."""
    parameters: list[str] = field(default_factory=list)
    """The names of `args`, as far as they are known."""
    layer: str | None = None
    """How the layer of `torch.nn` is made that called this function on its own input, which is the first tensor."""
    layer_is_training: bool = True

    def __post_init__(self) -> None:
        require_recordable(is_text_like(rf"{WORD}::{WORD}|{FUNCTION_PATH}", self.op), "an op's name")
        for path in (self.function, self.namesake or self.function):
            require_recordable(is_text_like(FUNCTION_PATH, path), "a function's name")
            require_recordable(not NOT_A_COMPUTATION.search(path), "a function that computes nothing")
        require_recordable(isinstance(self.args, list) and isinstance(self.kwargs, dict), "arguments")
        names = [*self.kwargs, *self.parameters]
        require_recordable(all(is_text_like(WORD, name) for name in names), "an argument's name")
        require_recordable(self.layer is None or (is_plain_layer(self.layer) and self.tensors), "a layer")
        require_recordable(len(self.tensors) <= MOST_TENSORS, "too many tensors")
        require_recordable(sum(len(tensor.data or b"") for tensor in self.tensors) <= MOST_SAVED_BYTES, "large values")
        arguments = argument_leaves([self.args, list(self.kwargs.values())])
        require_recordable(len(arguments) <= MOST_ARGUMENTS and all(map(self._is_plain, arguments)), "an argument")

    def _is_plain(self, argument: Any) -> bool:
        if not isinstance(argument, dict) or len(argument) != 1:
            return argument is None or is_plain_number(argument) or is_text_like(OPTION_TEXT, argument)
        ((kind, value),) = argument.items()
        if kind == "tensor":
            return is_count(value) and value < len(self.tensors)
        if kind == "complex":
            return isinstance(value, list) and len(value) == 2 and all(map(is_plain_number, value))
        if kind == "array":
            has_a_form = isinstance(value, list) and 0 < len(value) <= MOST_DIMENSIONS
            return has_a_form and is_text_like(ARRAY_DTYPE, value[0]) and all(map(is_count, value[1:]))
        if kind == "stepped":
            return is_plain_number(value) and math.isfinite(value)
        if kind == "layer":
            return is_plain_layer(value)
        if kind == "constant":
            return is_text_like(WORD, value) and not NOT_A_COMPUTATION.search(value)
        return kind in ("device", "ellipsis") and isinstance(value, bool)

    @property
    def is_op(self) -> bool:
        """Whether it is one call of the dispatcher. A torch function may make several."""
        return self.function.startswith("torch.ops.")

    @property
    def name(self) -> str:
        return re.split(r"::|\.", self.op)[-1]

    @property
    def has_gradient(self) -> bool:
        return any(tensor.requires_grad for tensor in self.tensors)

    @property
    def is_stepped(self) -> bool:
        """Whether its source reads the variable `step`."""
        arguments = argument_leaves([self.args, list(self.kwargs.values())])
        has_a_stepped_number = any(isinstance(each, dict) and "stepped" in each for each in arguments)
        return has_a_stepped_number or any(tensor.growing_dimensions for tensor in self.tensors)

    def likeness(self) -> str:
        """What like calls share on any device: all but values, floating arguments and the size of an offset."""
        arguments = self.with_arguments(lambda leaf: 0.0 if isinstance(leaf, float) else leaf)
        forms = [(each.dtype, each.shape, each.strides, each.offset > 0, each.requires_grad) for each in self.tensors]
        return repr((self.function, arguments.args, arguments.kwargs, forms))

    def with_arguments(self, change: Callable[[Any], Any]) -> RecordedCall:
        kwargs = {name: map_arguments(change, value) for name, value in self.kwargs.items()}
        return replace(self, args=map_arguments(change, self.args), kwargs=kwargs)

    def with_named_flags(self) -> RecordedCall:
        """Returns the call with its first bare True or False, and all that follows, passed by name."""
        flags = [position for position, argument in enumerate(self.args) if isinstance(argument, bool)]
        if not flags or not flags[0] or len(self.parameters) != len(self.args):
            return self
        named = dict(zip(self.parameters[flags[0] :], self.args[flags[0] :]))
        if any(map(keyword.iskeyword, named)):
            return self
        return replace(self, args=self.args[: flags[0]], kwargs={**named, **self.kwargs})

    def with_tensors(self, change: Callable[[TensorSpec], TensorSpec]) -> RecordedCall:
        return replace(self, tensors=tuple(map(change, self.tensors)))

    def as_fields(self) -> dict[str, Any]:
        def fields_of(tensor: TensorSpec) -> dict[str, Any]:
            return {**vars(tensor), "data": None if tensor.data is None else base64.b64encode(tensor.data).decode()}

        return {**vars(self), "tensors": list(map(fields_of, self.tensors))}


def call_from_fields(fields: Any) -> RecordedCall:
    """Raises NotRecordable for anything but a whole and harmless call, since a stranger's process wrote it."""

    def tensor_from(given: Any) -> TensorSpec:
        data = None if given.get("data") is None else base64.b64decode(given["data"], validate=True)
        sizes = {name: tuple(given.get(name, ())) for name in ("shape", "strides", "growing")}
        return TensorSpec(**{**given, **sizes, "data": data})

    try:
        return RecordedCall(**{**fields, "tensors": tuple(map(tensor_from, fields["tensors"]))})
    except (TypeError, KeyError, AttributeError, ValueError) as error:
        raise NotRecordable(str(error)) from error
