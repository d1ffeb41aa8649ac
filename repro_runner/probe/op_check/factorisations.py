"""Factorisations, whose signs, bases and pivots are open: what is fixed is the product and the form of each factor."""

from __future__ import annotations

from typing import Any, Callable

from repro_runner.probe.op_check.allowance import in_float64
from repro_runner.probe.op_check.operands import OpCall
from repro_runner.probe.op_check.outcomes import BrokenPromise


def product(*factors: Any) -> Any:
    """Computed in float64 and rounded once, so that it adds no noise of its own."""
    result = in_float64(factors[0])
    for factor in factors[1:]:
        result = result @ in_float64(factor).to(result.dtype)
    return result.to(factors[0].dtype)


def adjoint(matrix: Any) -> Any:
    return matrix.transpose(-2, -1).conj_physical()


def gram(matrix: Any) -> Any:
    """The identity, for orthonormal columns."""
    return product(adjoint(matrix), matrix)


def singular_values_and_product(call: OpCall, outputs: list[Any]) -> list[Any]:
    left, values, right = outputs
    if not call.named.get("compute_uv", True):
        return [values]
    rank = values.shape[-1]
    rebuilt = product(left[..., :rank], values.diag_embed(), right[..., :rank, :])
    return [values, rebuilt, gram(left), gram(adjoint(right))]


def symmetric_eigenvalues_and_product(call: OpCall, outputs: list[Any]) -> list[Any]:
    values, vectors = outputs
    if not call.named.get("compute_v", True):
        return [values]
    return [values, product(vectors, values.diag_embed(), adjoint(vectors)), gram(vectors)]


def eigenvalues_and_residual(call: OpCall, outputs: list[Any]) -> list[Any]:
    """The eigenvalues come in any order. A V - V L is zero, and A is added to give it a size."""
    values = outputs[0]
    parts = [values.real, values.imag, values.real + values.imag]
    in_order = values.real.new_empty((3, *values.shape))
    for row, part in zip(in_order, parts):
        row.copy_(part.sort().values)
    if len(outputs) == 1:
        return [in_order]
    vectors = in_float64(outputs[1])
    matrix = call.args[0].to(vectors.dtype)
    residual = matrix @ vectors - vectors * values.unsqueeze(-2)
    return [in_order, (matrix + residual).to(values.dtype), outputs[1].abs().square().sum(-2)]


def orthogonal_times_triangular(call: OpCall, outputs: list[Any]) -> list[Any]:
    orthogonal, triangular = outputs
    if triangular.tril(-1).count_nonzero():
        raise BrokenPromise("R is not upper triangular")
    if call.named["mode"] == "r":
        return [gram(triangular)]
    return [product(orthogonal, triangular), gram(orthogonal)]


def permuted_triangles(call: OpCall, outputs: list[Any]) -> list[Any]:
    permutation, lower, upper = outputs
    if lower.triu(1).count_nonzero() or upper.tril(-1).count_nonzero():
        raise BrokenPromise("L or U is not triangular")
    if not permutation.numel():
        return [product(lower, upper)]
    return [product(permutation, lower, upper), gram(permutation)]


def packed_triangles(call: OpCall, outputs: list[Any]) -> list[Any]:
    import torch

    packed, pivots = outputs[:2]
    if not packed.numel():
        return [packed]
    if not 1 <= int(pivots.min()) <= int(pivots.max()) <= packed.shape[-2]:
        raise BrokenPromise("a pivot is out of range")
    return [product(*torch.lu_unpack(packed, pivots)), *(info != 0 for info in outputs[2:])]


def result_where_it_exists(call: OpCall, outputs: list[Any]) -> list[Any]:
    """The last output says for which matrices the op failed, and their results are undefined."""
    result, has_failed = outputs[0], outputs[-1] != 0
    trailing = (1,) * (result.dim() - has_failed.dim())
    if result.shape[: has_failed.dim()] != has_failed.shape:  # a solve whose matrix is broadcast
        return [result.masked_fill(has_failed.any(), 0), has_failed]
    return [result.masked_fill(has_failed.reshape(has_failed.shape + trailing), 0), has_failed]


FACTORISATIONS: dict[str, Callable[[OpCall, list[Any]], list[Any]]] = {
    **dict.fromkeys(["_linalg_svd", "linalg_svd"], singular_values_and_product),
    **dict.fromkeys(["_linalg_eigh", "linalg_eigh"], symmetric_eigenvalues_and_product),
    **dict.fromkeys(["linalg_eig", "linalg_eigvals", "_linalg_eigvals"], eigenvalues_and_residual),
    "linalg_qr": orthogonal_times_triangular,
    "linalg_lu": permuted_triangles,
    **dict.fromkeys(["linalg_lu_factor_ex", "linalg_lu_factor"], packed_triangles),
    **dict.fromkeys(["linalg_cholesky_ex", "linalg_inv_ex", "_linalg_solve_ex"], result_where_it_exists),
    # Their other outputs are the factors that they worked with.
    **dict.fromkeys(["_linalg_det", "linalg_lstsq"], lambda call, outputs: outputs[:1]),
    "_linalg_slogdet": lambda call, outputs: outputs[:2],
}
