"""Model files, and the state that pickle shares with them."""

import math
import os
from typing import IO, Any

import numpy as np

from . import _core
from ._arguments import ArgumentError
from ._model import PCAModel

type Place = str | os.PathLike[str] | IO[bytes]

FORMAT_VERSION = 1

# The dtype and the number of axes of each field. All are required, so that a file which has lost
# one cannot pass for another model.
_FIELDS: dict[str, tuple[type[np.generic], int]] = {
    "format_version": (np.int64, 0),
    "components": (np.float64, 2),
    "singular_values": (np.float64, 1),
    "mean": (np.float64, 1),
    "mean_low": (np.float64, 1),
    "scale": (np.float64, 1),
    "column_norms": (np.float64, 1),
    "total_norm": (np.float64, 0),
    "discarded_norm": (np.float64, 0),
    "divisor": (np.float64, 0),
    "n_samples": (np.float64, 0),
    "whiten": (np.bool_, 0),
    "fills_gaps": (np.bool_, 0),
    "single": (np.bool_, 0),
    "feature_names": (np.str_, 0),
    "solver": (np.str_, 0),
    "reason": (np.str_, 0),
    "sweeps": (np.int64, 0),
    "residual": (np.float64, 0),
    "workspace": (np.int64, 0),
}


def to_fields(model: PCAModel) -> dict[str, Any]:
    """Everything the model consists of."""
    names = model.feature_names
    return {"format_version": FORMAT_VERSION, **model._core.state(), "feature_names": names}


def from_fields(fields: dict[str, Any]) -> PCAModel:
    """The model that gave these fields, once they are found to fit together."""
    _require_known(fields["format_version"])
    core, names = _core.Model(fields), fields["feature_names"]
    if names is not None and len(names) != core.shape[1]:
        raise ValueError(f"there are {len(names)} feature_names for {core.shape[1]} columns")
    return PCAModel(core, names)


def _require_known(version: int) -> None:
    if version > FORMAT_VERSION:
        raise ValueError(
            f"its format version {version} is newer than the version {FORMAT_VERSION} that eckart "
            f"{_core.VERSION} reads; upgrade eckart to open this model"
        )
    if version < 1:
        raise ValueError(f"there is no format version {version}")


def save(model: PCAModel, path: Place) -> None:
    """Write a model file, which replaces any file at `path` only once it is whole."""
    from ._archive import replacing
    from ._label_codec import to_json

    fields = to_fields(model)
    fields["feature_names"] = to_json(model.feature_names)
    if fields["scale"] is None:
        fields["scale"] = ()
    if fields["n_samples"] is None:
        fields["n_samples"] = math.nan
    arrays: dict[str, Any] = {
        name: np.asarray(fields[name], dtype) for name, (dtype, _) in _FIELDS.items()
    }
    if isinstance(path, (str, os.PathLike)):
        with replacing(path) as file:
            np.savez(file, **arrays)
    else:
        np.savez(_open_file(path, "write"), **arrays)


def load(path: Place) -> PCAModel:
    """Read a model that `PCAModel.save` wrote, from a path or an open binary file.

    Nothing in the file is run. A damaged, inconsistent or newer one raises `ValueError`.
    """
    if isinstance(path, (str, os.PathLike)):
        with open(path, "rb") as opened:
            return load(opened)
    file = _open_file(path, "seek")
    try:
        return from_fields(_read_fields(file))
    except (ValueError, OverflowError) as error:
        place = repr(path.name) if hasattr(path, "name") else "this file"
        raise ValueError(f"cannot load a model from {place}: {error}") from None


def _open_file(file: IO[bytes], method: str) -> IO[bytes]:
    if not hasattr(file, method):
        raise ArgumentError(f"expected a path or a binary file, not {type(file).__name__}")
    return file


def _read_fields(file: IO[bytes]) -> dict[str, Any]:
    from ._archive import Archive
    from ._label_codec import from_json

    archive = Archive(file)
    # A newer version may have other fields, so it is told apart first.
    _require_known(archive.read("format_version", np.int64, 0))
    fields = {name: archive.read(name, *form) for name, form in _FIELDS.items()}
    fields["feature_names"] = from_json(fields["feature_names"])
    if fields["scale"].size == 0:
        fields["scale"] = None
    if math.isnan(fields["n_samples"]):
        fields["n_samples"] = None
    return fields
