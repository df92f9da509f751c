"""Reads `.npz` archives that cannot be trusted, and replaces files atomically."""

import math
import os
import secrets
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

# What an archive may unpack to: so many bytes, and so many more for each byte of the file.
_FREE_BYTES = 1 << 22
_MOST_EXPANSION = 16


class Archive:
    """Like `numpy.load`, but it believes no declared size, so memory is bounded by the file's."""

    def __init__(self, file: IO[bytes]) -> None:
        self._allowance = _FREE_BYTES + _MOST_EXPANSION * file.seek(0, os.SEEK_END)
        with _damage("it is not a whole .npz archive"):
            self._zip = zipfile.ZipFile(file)

    def read(self, name: str, dtype: type[np.generic], axes: int) -> Any:
        """The array of this name, dtype and number of axes, or a Python scalar if it has none."""
        if f"{name}.npy" not in self._zip.namelist():
            raise ValueError(f"it has no field {name!r}")
        member = self._zip.getinfo(f"{name}.npy")
        self._allowance -= member.file_size
        # `zipfile` bounds its output for these two methods alone.
        is_bounded = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        if self._allowance < 0 or not is_bounded:
            raise ValueError(
                f"field {name!r} claims {member.file_size} bytes, too many for a file of this "
                "size and compression; if you trust it, repack it with numpy.savez"
            )
        with _damage(f"field {name!r} is damaged"), self._zip.open(member) as stream:
            if np.lib.format.read_magic(stream) != (1, 0):
                raise ValueError("it is not in version 1.0 of the .npy format")
            shape, _, found = np.lib.format.read_array_header_1_0(stream)
            if found.kind != np.dtype(dtype).kind or len(shape) != axes:
                wanted = f"{dtype.__name__} with {axes} axes"
                raise ValueError(f"it should be {wanted}, not {found} of shape {shape}")
            if math.prod(shape) * found.itemsize != member.file_size - stream.tell():
                raise ValueError(f"its shape {shape} does not match its {member.file_size} bytes")
            stream.seek(0)
            array = np.lib.format.read_array(stream).astype(dtype, copy=False)
            return array if axes else array.item()


@contextmanager
def _damage(what: str) -> Iterator[None]:
    # zipfile, zlib and NumPy's header parser raise a dozen unrelated types on malformed bytes.
    try:
        yield
    except Exception as error:
        raise ValueError(f"{what} ({error})") from None


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A new file that takes the place of `path` once the block has ended and it is on the disk."""
    if os.path.exists(path) and not os.path.isfile(path):
        # A pipe or a device is written to, never replaced.
        with open(path, "wb") as file:
            yield file
        return
    target = Path(path).resolve()
    draft = target.with_name(f".eckart-{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)
