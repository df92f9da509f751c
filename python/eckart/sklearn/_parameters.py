"""The values that constructor parameters may take."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np


class Rule(NamedTuple):
    """A set of allowed values, and how an error describes it. `a | b` allows both sets."""

    allows: Callable[[Any], bool]
    text: str

    def __or__(self, other: Rule) -> Rule:
        return Rule(lambda v: self.allows(v) or other.allows(v), f"{self.text} or {other.text}")


def integer(least: int) -> Rule:
    return Rule(
        lambda v: isinstance(v, (int, Integral)) and not isinstance(v, bool) and int(v) >= least,
        f"an integer of at least {least}",
    )


def between(low: float, high: float) -> Rule:
    return Rule(
        lambda v: isinstance(v, Real) and low <= float(v) <= high, f"a number from {low} to {high}"
    )


def one_of(*names: str) -> Rule:
    return Rule(lambda v: isinstance(v, str) and v in names, " or ".join(map(repr, names)))


NONE = Rule(lambda v: v is None, "None")
FLAG = Rule(lambda v: isinstance(v, (bool, np.bool_)), "True or False")
FRACTION = Rule(lambda v: isinstance(v, Real) and 0 < float(v) < 1, "a fraction between 0 and 1")
NON_NEGATIVE = Rule(
    lambda v: isinstance(v, (float, Real)) and float(v) >= 0, "a number of at least 0"
)
RANDOM_STATE = (
    NONE | integer(0) | Rule(lambda v: isinstance(v, np.random.RandomState), "a RandomState")
)
NORMALIZER = one_of("auto", "QR", "LU", "none")


def check_parameters(estimator: object, rules: dict[str, Rule]) -> None:
    """Raise ValueError for the first parameter that breaks its rule."""
    for name, (allows, text) in rules.items():
        value = getattr(estimator, name)
        if not allows(value):
            raise ValueError(
                f"The {name!r} parameter of {type(estimator).__name__} must be {text}. "
                f"Got {value!r} instead."
            )
