"""The cost volume of optical flow and stereo networks."""

import itertools

import numpy as np

from mxlite._ops.arithmetic import Array
from mxlite._ops.checks import check_alike, check_at_least
from mxlite._ops.headroom import with_headroom
from mxlite._ops.layers.window import Window
from mxlite._ops.reference_gradient import with_reference_gradient
from mxlite._ops.vision.interpolation import check_images
from mxlite._runtime import Operator, Shape, Spec, operator
from mxlite.errors import InvalidValueError


@with_reference_gradient
@operator("Correlation", inputs=["data1", "data2"])
class Correlation(Operator):
    """Compare patches of `data1`, `stride1` apart, with displaced patches of `data2`, after padding both with zeros.

    The output has a channel for each displacement along y and x that is a multiple of `stride2` and within
    `max_displacement`. It holds the mean over the patch and the channels of the product, or else of the distance.
    """

    kernel_size: int = 1
    max_displacement: int = 1
    stride1: int = 1
    stride2: int = 1
    pad_size: int = 0
    is_multiply: bool = True

    def _window(self, size: int) -> Window:
        return Window((size,) * 2, (self.stride1,) * 2, (1, 1), (self.pad_size,) * 2, (self.pad_size,) * 2)

    def _positions(self, data: Spec) -> Shape:
        return self._window(self.kernel_size + 2 * self.max_displacement).positions(data.shape[2:])

    def infer(self, data1: Spec, data2: Spec) -> Spec:
        check_images(check_alike({"data1": data1, "data2": data2}), "data1")
        check_at_least(1, kernel_size=self.kernel_size, stride1=self.stride1, stride2=self.stride2)
        check_at_least(0, max_displacement=self.max_displacement, pad_size=self.pad_size)
        if self.kernel_size % 2 == 0:
            raise InvalidValueError(f"kernel_size is {self.kernel_size}, expected an odd number")
        if self.kernel_size + 2 * self.max_displacement > min(data1.shape[2:]) + 2 * self.pad_size:
            raise InvalidValueError(
                f"kernel_size {self.kernel_size} and max_displacement {self.max_displacement} do not fit in "
                f"data1 {data1.shape} with pad_size {self.pad_size}"
            )
        displacements = 2 * (self.max_displacement // self.stride2) + 1
        return Spec((data1.shape[0], displacements**2, *self._positions(data1)), data1.dtype)

    def _regions(self, padded: Array) -> tuple[Array, list[Array]]:
        """Return the index of the fixed region of padded images, and that of each displaced one."""
        margin = self.max_displacement
        height, width = (extent - 2 * margin for extent in padded.shape[2:])
        corners = itertools.product(range(margin % self.stride2, 2 * margin + 1, self.stride2), repeat=2)
        fixed, *moved = (np.s_[..., y : y + height, x : x + width] for y, x in [(margin, margin), *corners])
        return fixed, moved

    @with_headroom
    def reference(self, data1: Array, data2: Array) -> Array:
        patch, positions = self._window(self.kernel_size), self._positions(data1)
        first, second = patch.pad(data1), patch.pad(data2)
        (fixed, regions), costs = self._regions(first), []
        for moved in regions:
            a, b = first[fixed], second[moved]
            cost = np.einsum("nchw,nchw->nhw", a, b) if self.is_multiply else np.abs(a - b).sum(1)
            costs.append(sum(patch.taps(cost, positions)))
        return np.stack(costs, 1) / (self.kernel_size**2 * data1.shape[1])

    def reference_gradient(self, grad: Array, data1: Array, data2: Array) -> list[Array]:
        patch = self._window(self.kernel_size)
        first, second = patch.pad(data1), patch.pad(data2)
        (fixed, regions), of_first, of_second = self._regions(first), np.zeros_like(first), np.zeros_like(second)
        of_costs = np.zeros(grad.shape[:2] + first[fixed].shape[2:], grad.dtype)
        for tap in patch.taps(of_costs, grad.shape[2:]):
            tap += grad / (self.kernel_size**2 * data1.shape[1])
        for moved, of_cost in zip(regions, of_costs.swapaxes(0, 1)[:, :, None], strict=True):
            a, b = first[fixed], second[moved]
            sign = None if self.is_multiply else np.sign(a - b) + (a == b)
            of_first[fixed] += of_cost * (b if sign is None else sign)
            of_second[moved] += of_cost * (a if sign is None else -sign)
        return [patch.crop(padded, data1.shape[2:]) for padded in (of_first, of_second)]
