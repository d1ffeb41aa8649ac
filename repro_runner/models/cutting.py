"""A stand-in for a model that is too large: the same widths, so that ops keep their shapes, but few layers.

Its weights are random. They are made from the names and shapes in the real files' headers, so no library is run.
"""

import json
import math
import re
from pathlib import Path
from typing import Any

from repro_runner.models.repositories import Tensors

LAYERS = 2  # the second is the first to take another layer's output
SPREAD = 0.02  # the standard deviation with which transformers starts most models
CHUNK = 2**22  # values that are drawn at once
BYTES_PER_VALUE = {"F32": 4, "F16": 2, "BF16": 2}
_LAYER_COUNT = re.compile(r"(num|n)_(\w+_)?layers?|(en|de)coder_layers|depth")
_NUMBERED = re.compile(r"(.*?)\.(\d+)\.")


def cut_configuration(configuration: dict[str, Any], counts: set[int]) -> dict[str, Any]:
    """With each count of layers cut, and each list that has a value per layer. `counts` receives the former counts."""
    own = {
        key: value
        for key, value in configuration.items()
        if _LAYER_COUNT.fullmatch(key) and isinstance(value, int) and value > LAYERS
    }
    counts.update(own.values())
    cut = {}
    for key, value in configuration.items():
        if key in own:
            value = LAYERS
        elif isinstance(value, dict):
            value = cut_configuration(value, counts)
        elif isinstance(value, list) and "layer" in key and len(value) in own.values():
            value = value[:LAYERS]
        cut[key] = value
    return cut


def cut_tensors(tensors: Tensors, counts: set[int]) -> Tensors:
    """Without the later layers of each stack that is as long as a count that was cut.

    Integer tensors are left out too. They are buffers such as positions, which a model makes for itself.
    """
    places = {name: _NUMBERED.match(name) for name in tensors}
    lengths: dict[str, int] = {}
    for place in filter(None, places.values()):
        lengths[place[1]] = max(lengths.get(place[1], 0), int(place[2]) + 1)
    later = {
        name for name, place in places.items() if place and lengths[place[1]] in counts and int(place[2]) >= LAYERS
    }
    return {name: tensor for name, tensor in tensors.items() if name not in later and tensor[0] in BYTES_PER_VALUE}


def size_of(tensors: Tensors) -> int:
    if any(not isinstance(length, int) or length < 0 for _, shape in tensors.values() for length in shape):
        raise ValueError("a tensor has an impossible shape")
    return sum(BYTES_PER_VALUE[dtype] * math.prod(shape) for dtype, shape in tensors.values())


def write_random_weights(path: Path, tensors: Tensors) -> None:
    """Writes a safetensors file piece by piece, since the library would need all of it in memory."""
    import numpy

    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    widest_first = sorted(tensors.items(), key=lambda item: -BYTES_PER_VALUE[item[1][0]])  # keeps each aligned
    start = 0
    for name, (dtype, shape) in widest_first:
        end = start + size_of({name: (dtype, shape)})
        header[name], start = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}, end
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    generator = numpy.random.default_rng(0)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for name, (dtype, shape) in widest_first:
            is_a_scale = len(shape) == 1 and name.endswith(("weight", "gamma", "running_var"))  # of a normalization
            for done in range(0, math.prod(shape), CHUNK):
                values = generator.standard_normal(min(CHUNK, math.prod(shape) - done), numpy.float32)
                file.write(_encoded(values * SPREAD + is_a_scale, dtype))


def _encoded(values: Any, dtype: str) -> bytes:
    if dtype == "BF16":  # the upper half of a float32
        return bytes((values.astype("<f4").view("<u4") >> 16).astype("<u2").tobytes())
    return bytes(values.astype(f"<f{BYTES_PER_VALUE[dtype]}").tobytes())
