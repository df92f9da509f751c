"""Checks of scalar and vector arguments."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from ._labels import positions

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

type Array = np.ndarray[Any, np.dtype[Any]]
type Names = tuple[Hashable, ...]


class ArgumentError(TypeError, ValueError):
    """For an argument, such as `k=2.5`, that is as much a bad value as a bad type."""


def whole_number(name: str, value: object, least: int = 0, most: int = 2**63 - 1) -> int:
    """`value` as an int in this range."""
    if type(value) is not int:
        value = _unboxed(value)
        if isinstance(value, bool) or not isinstance(value, Integral):
            hint = "; for a share of the variance, pass variance=" if name == "k" else ""
            raise ArgumentError(f"{name} must be an integer, not {value!r}{hint}")
        value = int(value)
    if not least <= value <= most:
        bound = f"at least {least}" if value < least else f"at most {most}"
        raise ValueError(f"{name} must be {bound}, not {value}")
    return value


def number(name: str, value: object) -> float:
    """`value` as a float."""
    if type(value) not in (int, float):
        value = _unboxed(value)
        if isinstance(value, bool) or not isinstance(value, Real):
            raise ArgumentError(f"{name} must be a number, not {value!r}")
    try:
        return float(value)  # type: ignore[arg-type]
    except OverflowError:
        raise ValueError(f"{name} is too large for float64") from None


def _unboxed(value: object) -> object:
    return value[()] if isinstance(value, np.ndarray) and value.ndim == 0 else value


def flag(name: str, value: object) -> bool:
    """`value` as a bool."""
    if isinstance(value, (bool, np.bool_)):
        return bool(value)
    raise ArgumentError(f"{name} must be True or False, not {value!r}")


def is_real(kind: type) -> bool:
    """Whether objects of this type are real numbers, or `None` for a missing one."""
    unreal = (str, bytes, complex, np.complexfloating, np.datetime64, np.timedelta64, np.ndarray)
    return kind is type(None) or (hasattr(kind, "__float__") and not issubclass(kind, unreal))


def vector(name: str, values: ArrayLike, labels: Sequence[Hashable] | None = None) -> Array:
    """`values` as a contiguous float64 vector. A labelled series is matched to `labels`."""
    if hasattr(values, "detach") and hasattr(values, "__dlpack_device__"):
        from ._tensors import from_tensor

        values = from_tensor(values)
    try:
        array = np.asanyarray(values)
    except ValueError as error:
        raise ValueError(f"{name} must be a vector: {error}") from None
    if array.dtype.kind not in "biufO":
        raise ArgumentError(f"{name} must hold real numbers, not {array.dtype}")
    if array.ndim != 1:
        raise ValueError(f"{name} must be a vector, but has shape {array.shape}")
    if array.dtype.kind == "O" and (bad := [cell for cell in array if not is_real(type(cell))]):
        raise ArgumentError(f"{name} must hold real numbers, not {bad[0]!r}")
    if labels is not None and hasattr(values, "iloc"):
        own = values.index.tolist()  # type: ignore[union-attr]
        # An index that only counts is no set of labels, unless the columns have those very ones.
        if own != list(range(len(own))) or set(own) == set(labels):
            array = array[positions(own, labels, name)]
    if type(array) is not np.ndarray:
        array = np.asarray(np.ma.filled(array.astype(np.float64), np.nan))
    return np.require(array, np.float64, ["C", "A"])


def frozen(array: Array) -> Array:
    """`array`, made read-only."""
    array.setflags(write=False)
    return array
