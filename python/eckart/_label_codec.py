"""Column labels as JSON, so that a model file holds no pickle."""

import json
import math
from collections.abc import Callable, Hashable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

from ._arguments import ArgumentError, Names
from ._labels import key

_MICROSECOND = timedelta(microseconds=1)

# What JSON lacks is written as {tag: value}: each tag's type, encoder and decoder. A datetime is a
# date too, so it comes first.
_TAGGED: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Hashable]]] = {
    "float": (float, str, float),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, Decimal),
    "datetime": (datetime, datetime.isoformat, datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "timedelta": (timedelta, lambda span: span // _MICROSECOND, lambda count: count * _MICROSECOND),
}


def to_json(names: Names | None) -> str:
    """The labels as a JSON array. Refuses any that would not match its column once read back."""
    if names is None:
        return "null"
    encoded = [_encode(label) for label in names]
    for label, form in zip(names, encoded, strict=True):
        if key(_decode(form)) not in {key(label)}:
            raise ArgumentError(
                f"a model file cannot hold the column label {label!r} of type "
                f"{type(label).__name__}; fit on text labels, as from df.rename(columns=str), "
                "or use pickle"
            )
    return json.dumps(encoded)


def from_json(text: str) -> Names | None:
    """The labels that `to_json` wrote."""
    try:
        encoded = json.loads(text)
        if not isinstance(encoded, list | None):
            raise ValueError("it is not a list")
        names = None if encoded is None else tuple(map(_decode, encoded))
        hash(names)
    except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError) as error:
        raise ValueError(f"field 'feature_names' is damaged ({error})") from None
    return names


def _encode(label: object) -> Any:
    if isinstance(label, np.generic):
        label = label.item()
    if isinstance(label, tuple):
        return [_encode(part) for part in label]
    if isinstance(label, (str, int)) or (isinstance(label, float) and math.isfinite(label)):
        return label
    for tag, (kind, encode, _) in _TAGGED.items():
        if isinstance(label, kind):
            return {tag: encode(label)}
    return None


def _decode(form: Any) -> Hashable:
    if isinstance(form, list):
        return tuple(map(_decode, form))
    if isinstance(form, dict):
        ((tag, value),) = form.items()
        return _TAGGED[tag][2](value)
    scalar: Hashable = form
    return scalar
