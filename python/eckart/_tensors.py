"""CPU tensors, through DLPack."""

from typing import Any

import numpy as np

from ._arguments import ArgumentError, Array

_HOST_DEVICES = (1, 3)


def from_tensor(X: Any) -> Array:
    """A view of the tensor, or a float32 copy of a bfloat16 one."""
    try:
        device = int(X.__dlpack_device__()[0])
    except (BufferError, ValueError) as error:
        raise ArgumentError(
            f"the tensor's cells are not on one device ({error}); gather them on the CPU first"
        ) from None
    if device not in _HOST_DEVICES:
        raise ArgumentError(
            f"the tensor is on a GPU or another device (DLPack type {device}); "
            "move it to the CPU first, for example with .cpu()"
        )
    is_torch = hasattr(X, "resolve_neg")
    if is_torch:
        # PyTorch can hold a negation as a flag, which DLPack would silently drop.
        X = X.detach().resolve_neg()
    if str(getattr(X, "dtype", "")).endswith("bfloat16"):
        X = X.float() if is_torch else X.astype(np.float32)
    try:
        return np.from_dlpack(X)
    except (BufferError, RuntimeError) as error:
        raise ArgumentError(
            f"NumPy cannot view this tensor ({error}); convert it to a dense float32 one"
        ) from None
