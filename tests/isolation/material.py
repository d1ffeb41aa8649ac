from repro_runner.probe.calls.data import RecordedCall, TensorSpec, dense_strides


def tensor(*shape, dtype="float32", **fields):
    return TensorSpec(dtype, shape, fields.pop("strides", dense_strides(shape)), **fields)


def call_of(name, *tensors, args=()):
    inputs = [{"tensor": position} for position in range(len(tensors))]
    return RecordedCall(f"aten::{name}", f"torch.ops.aten.{name}.default", [*inputs, *args], {}, tensors)
