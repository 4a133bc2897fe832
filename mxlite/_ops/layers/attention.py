"""The two products of multi-head attention, on projections that are interleaved head by head."""

import math
from typing import ClassVar

from mxlite._core import NDArray
from mxlite._ops.checks import check_at_least, check_floating, check_rank, check_same_dtype, check_shape
from mxlite._ops.family import Composite
from mxlite._ops.headroom import at_least_float32
from mxlite._runtime import Spec, calls, operator
from mxlite.errors import InvalidValueError


class _Interleaved(Composite):
    """A product on arrays of shape (time, batch, heads * parts * depth), in which keys and values come last.

    It is made of views and `batch_dot`, so that it runs on the product kernels and fuses as they do.
    """

    parts: ClassVar[int]  # In the array that holds the keys.

    heads: int

    def depth(self, projections: Spec, name: str) -> int:
        """Validate the array that holds the keys, and return the length of one key."""
        check_at_least(1, heads=self.heads)
        check_floating(projections, name)
        check_rank(projections, 3, 3, name)
        depth, remainder = divmod(projections.shape[2], self.heads * self.parts)
        if remainder or not depth:
            raise InvalidValueError(
                f"{name} has shape {projections.shape}, expected the last axis to be a positive multiple of "
                f"{self.heads * self.parts}: it holds {self.parts} projections for each of {self.heads} heads"
            )
        return depth

    def part(self, projections: NDArray, index: int, parts: int) -> NDArray:
        """Return one of the `parts`, as (batch * heads, time, depth)."""
        _, batch, width = projections.shape
        depth = width // (self.heads * parts)
        by_head = projections.reshape(0, batch * self.heads, parts * depth)  # Unlike the operator, a view.
        if parts > 1:
            by_head = calls.slice_axis(by_head, axis=2, begin=index * depth, end=(index + 1) * depth)
        result: NDArray = calls.transpose(by_head, axes=(1, 0, 2))
        return result

    def scores(self, queries: NDArray, projections: NDArray) -> NDArray:
        keys = self.part(projections, self.parts - 2, self.parts)
        # A product may overflow float16 before it is scaled.
        products = calls.batch_dot(at_least_float32(queries), at_least_float32(keys), transpose_b=True)
        result: NDArray = calls._mul_scalar(products, 1 / math.sqrt(queries.shape[2]))
        return result.astype(queries.dtype, copy=False)


@operator("_contrib_interleaved_matmul_selfatt_qk", inputs=["queries_keys_values"])
class SelfAttentionScores(_Interleaved):
    """Return each query's product with each key, over sqrt(depth), as (batch * heads, time, time).

    The input is (time, batch, heads * 3 * depth), with a query, a key and a value for each head in turn.
    """

    parts = 3

    def infer(self, projections: Spec) -> Spec:
        self.depth(projections, "queries_keys_values")
        time, batch, _ = projections.shape
        return Spec((batch * self.heads, time, time), projections.dtype)

    def expand(self, projections: NDArray) -> NDArray:
        return self.scores(self.part(projections, 0, self.parts), projections)


@operator("_contrib_interleaved_matmul_encdec_qk", inputs=["queries", "keys_values"])
class CrossAttentionScores(_Interleaved):
    """Return each query's product with each key, over sqrt(depth), as (batch * heads, queries, keys).

    `queries` is (queries, batch, heads * depth) and `keys_values` is (keys, batch, heads * 2 * depth).
    """

    parts = 2

    def infer(self, queries: Spec, keys_values: Spec) -> Spec:
        depth = self.depth(keys_values, "keys_values")
        keys, batch, _ = keys_values.shape
        check_rank(queries, 3, 3, "queries")
        expected = queries.shape[0], batch, self.heads * depth
        check_shape("queries", queries, expected, f"keys_values is {keys_values.shape}")
        check_same_dtype({"queries": queries, "keys_values": keys_values})
        return Spec((batch * self.heads, queries.shape[0], keys), queries.dtype)

    def expand(self, queries: NDArray, keys_values: NDArray) -> NDArray:
        return self.scores(self.part(queries, 0, 1), keys_values)


class _WeightedValues(_Interleaved):
    def count_queries(self, projections: Spec, attention: Spec) -> int:
        raise NotImplementedError

    def infer(self, projections: Spec, attention: Spec) -> Spec:
        name = self.inputs[0]
        depth = self.depth(projections, name)
        check_rank(attention, 3, 3, "attention")
        check_same_dtype({name: projections, "attention": attention})
        keys, batch, _ = projections.shape
        queries = self.count_queries(projections, attention)
        reason = f"heads is {self.heads} and {name} is {projections.shape}"
        check_shape("attention", attention, (batch * self.heads, queries, keys), reason)
        return Spec((queries, batch, self.heads * depth), projections.dtype)

    def expand(self, projections: NDArray, attention: NDArray) -> NDArray:
        _, batch, width = projections.shape
        by_head = calls.batch_dot(attention, self.part(projections, self.parts - 1, self.parts))
        result: NDArray = calls.reshape(calls.transpose(by_head, axes=(1, 0, 2)), shape=(0, batch, width // self.parts))
        return result


@operator("_contrib_interleaved_matmul_selfatt_valatt", inputs=["queries_keys_values", "attention"])
class SelfAttentionValues(_WeightedValues):
    """Sum the values with the weights in `attention`, which is (batch * heads, time, time).

    The first input is (time, batch, heads * 3 * depth), and the result is (time, batch, heads * depth).
    """

    parts = 3

    def count_queries(self, projections: Spec, attention: Spec) -> int:
        return projections.shape[0]


@operator("_contrib_interleaved_matmul_encdec_valatt", inputs=["keys_values", "attention"])
class CrossAttentionValues(_WeightedValues):
    """Sum the values with the weights in `attention`, which is (batch * heads, queries, keys).

    `keys_values` is (keys, batch, heads * 2 * depth), and the result is (queries, batch, heads * depth).
    """

    parts = 2

    def count_queries(self, projections: Spec, attention: Spec) -> int:
        return attention.shape[1]
