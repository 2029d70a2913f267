"""Between arrays and the library's tensors."""

import ctypes as c
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _library as library
from ._errors import ArgumentError
from ._options import encode


class DLPackArray(Protocol):
    def __dlpack__(self) -> Any: ...


AnyArray = ArrayLike | DLPackArray
Arrays = dict[str, NDArray[Any]]

_FLOAT32, _INT32 = np.dtype(np.float32), np.dtype(np.int32)
_LEAST_INTEGER, _MOST_INTEGER = -(2**31), 2**31 - 1


def _to_numpy(given: Any) -> NDArray[Any]:
    if isinstance(given, np.ma.MaskedArray):
        raise TypeError("it is a masked array, whose mask would be lost: use filled()")
    is_foreign = not isinstance(given, np.ndarray) and hasattr(given, "__dlpack__")
    return np.from_dlpack(given) if is_foreign else np.asarray(given)


def _narrow(array: NDArray[Any]) -> NDArray[Any]:
    """Float32 or int32, in row-major order. It is a copy only where it must be."""
    if array.dtype.kind not in "fiub":
        raise TypeError(f"its type is {array.dtype}, and must be of floats, integers or booleans")
    if array.ndim > library.MAX_RANK:
        raise ValueError(f"it has {array.ndim} axes, and the limit is {library.MAX_RANK}")
    dtype = _FLOAT32 if array.dtype.kind == "f" else _INT32
    if dtype is _INT32 and array.size and not np.can_cast(array.dtype, dtype):
        for extreme in (int(array.min()), int(array.max())):
            if not _LEAST_INTEGER <= extreme <= _MOST_INTEGER:
                raise ValueError(f"{extreme} does not fit in 32 bits")
    return array.astype(dtype, order="C", copy=not array.flags.aligned)


class Loan:
    """Arrays as the library's tensors, which are valid for as long as the loan is."""

    def __init__(self, arrays: Mapping[str, AnyArray]) -> None:
        self.count = len(arrays)
        self.tensors = (library.Tensor * self.count)()
        self._arrays = []
        for at, (name, given) in enumerate(arrays.items()):
            try:
                array = _narrow(_to_numpy(given))
            except (BufferError, RuntimeError, TypeError, ValueError) as refusal:
                raise ArgumentError(f'tensor "{name}": {refusal}') from None
            self._arrays.append(array)
            kind = library.FLOAT32 if array.dtype == _FLOAT32 else library.INT32
            self.tensors[at] = library.Tensor(encode(name), kind, array.ndim, array.shape, array.ctypes.data)


def _copy(tensor: library.Tensor) -> NDArray[Any]:
    array = np.empty(tensor.shape[: tensor.rank], _FLOAT32 if tensor.type == library.FLOAT32 else _INT32)
    c.memmove(array.ctypes.data, tensor.data, array.nbytes)
    return array


def take_arrays(tensors: int) -> Arrays:
    try:
        listed = library.list_tensors(tensors)[: library.count_tensors(tensors)]
        return {tensor.name.decode(errors="surrogateescape"): _copy(tensor) for tensor in listed}
    finally:
        library.free_tensors(tensors)
