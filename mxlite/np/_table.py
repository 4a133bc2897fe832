"""The long tail: the names that NumPy serves for us. One that the installed NumPy lacks is left out."""

from types import ModuleType
from typing import Any

import numpy

from mxlite.np._delegation import delegate

# They make new arrays or views, or look only at shapes and dtypes, so no kernel could do better.
_MAKERS = """
    arange ascontiguousarray asfortranarray empty empty_like eye frombuffer fromfile fromfunction fromiter
    full full_like genfromtxt geomspace identity indices linspace loadtxt logspace meshgrid ones ones_like tri
    zeros zeros_like bartlett blackman hamming hanning kaiser diag_indices tril_indices triu_indices ix_
    array_split atleast_1d atleast_2d atleast_3d broadcast_arrays broadcast_to diagonal dsplit expand_dims flip fliplr
    flipud hsplit imag matrix_transpose moveaxis permute_dims ravel real reshape rollaxis rot90 split squeeze swapaxes
    transpose unstack vsplit
    array2string array_repr array_str can_cast common_type iscomplexobj isrealobj may_share_memory
    min_scalar_type ndim result_type shape shares_memory size
    diag_indices_from fromstring mask_indices require tril_indices_from triu_indices_from base_repr binary_repr
    format_float_positional format_float_scientific isfortran iterable
"""
_COMPUTERS = """
    all allclose angle any append apply_along_axis apply_over_axes argmax argmin argpartition argwhere around
    array_equal array_equiv asarray_chkfinite average bincount block choose column_stack compress convolve copy corrcoef
    correlate count_nonzero cov cross cumprod cumsum cumulative_prod cumulative_sum delete diag diagflat diff digitize
    dstack ediff1d einsum einsum_path extract fix flatnonzero gradient histogram histogram2d histogram_bin_edges
    histogramdd hstack i0 inner insert interp intersect1d isclose iscomplex isin isneginf isposinf isreal kron lexsort
    nanargmax nanargmin nancumprod nancumsum nanmax nanmean nanmin nanprod nanstd nansum nanvar nonzero outer packbits
    pad partition piecewise poly polyadd polyder polydiv polyfit polyint polymul polysub polyval prod ptp
    ravel_multi_index real_if_close repeat resize roll roots round searchsorted select setdiff1d setxor1d sinc
    sort_complex std take take_along_axis tensordot tile trace trapezoid tril trim_zeros triu union1d unique unique_all
    unique_counts unique_inverse unpackbits unravel_index unwrap vander var vdot vstack
    concatenate max mean min stack sum where
"""
_WRITERS = "copyto fill_diagonal place put put_along_axis putmask"
# They give no arrays, so they are NumPy's own.
_SHARED = """
    bool bool_ int8 int16 int32 int64 uint8 uint16 uint32 uint64 int_ intc
    intp uint uintp generic number integer signedinteger unsignedinteger inexact floating
    complexfloating dtype e euler_gamma inf nan newaxis pi broadcast_shapes isscalar issubdtype promote_types
    errstate get_printoptions printoptions set_printoptions index_exp s_ ndindex exceptions
    __array_api_version__ __array_namespace_info__
    byte ubyte short ushort uintc long ulong longlong ulonglong dtypes little_endian geterr
    seterr geterrcall seterrcall broadcast ndenumerate
    bytes_ character datetime64 object_ str_ timedelta64 poly1d
"""


def delegates(owner: ModuleType | type, names: str, **options: bool) -> dict[str, Any]:
    prefix = f"{owner.__name__}.".removeprefix("numpy.")
    present = [name for name in names.split() if hasattr(owner, name)]
    return {name: delegate(prefix + name, getattr(owner, name), **options) for name in present}


FUNCTIONS = delegates(numpy, _MAKERS, computes=False) | delegates(numpy, _COMPUTERS)
FUNCTIONS |= delegates(numpy, _WRITERS, writes_first=True)
FUNCTIONS |= {"amax": FUNCTIONS["max"], "amin": FUNCTIONS["min"], "concat": FUNCTIONS["concatenate"]}
SHARED = {name: getattr(numpy, name) for name in _SHARED.split() if hasattr(numpy, name)}
