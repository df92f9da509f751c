"""Matching columns by label."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence


def key(label: Hashable) -> Hashable:
    """The label in a form that equals itself, which NaN does only as one and the same object."""
    if isinstance(label, tuple):
        return tuple(map(key, label))
    return math.nan if isinstance(label, float) and math.isnan(label) else label


def positions(labels: Sequence[Hashable], wanted: Sequence[Hashable], owner: str) -> list[int]:
    """Where each of `wanted` lies among the `labels` of `owner`."""
    have, want = list(map(key, labels)), list(map(key, wanted))
    places = {label: place for place, label in enumerate(have)}
    if absent := [label for label in want if label not in places]:
        others = f", nor {len(absent) - 1} more of the {len(want)} needed" if absent[1:] else ""
        raise ValueError(
            f"{owner} has no column {absent[0]!r}{others}; columns are matched by label, so "
            "rename them, or pass an array to match by position"
        )
    if len(places) < len(have) or len(set(want)) < len(want):
        if have == want:
            return list(range(len(have)))
        counts = Counter(have) | Counter(want)
        if repeated := [label for label in want if counts[label] > 1]:
            raise ValueError(
                f"several columns are labelled {repeated[0]!r}, so {owner} cannot be matched by "
                "label; make the labels unique, or keep the columns in their first order"
            )
    return [places[label] for label in want]
