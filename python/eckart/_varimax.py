"""Rotating loadings until they are easy to read."""

from typing import Any, NamedTuple

from . import _core
from ._arguments import Array, flag
from ._input import table


class Rotated(NamedTuple):
    """Loadings after a rotation."""

    loadings: Any
    """`rotation @` the given loadings: k × d."""
    rotation: Array
    """Orthogonal: k × k."""


def varimax(loadings: object, *, normalize: bool = True) -> Rotated:
    """Rotate k × d loadings so that each component has a few large ones and many near zero.

    `normalize` is Kaiser's normalisation: every column counts alike, however little of it the
    components explain. The results are neither sorted nor given signs by any rule.
    """
    rows = table(loadings)
    try:
        rotated, rotation = _core.varimax(rows.batch, flag("normalize", normalize))
    except _core.CellError as error:
        place = f"row {error.row}, column {error.column}"
        raise ValueError(f"the loadings have NaN or infinity at {place}") from None
    return Rotated(rows.like_input(rotated), rotation)
