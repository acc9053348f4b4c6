"""Checks of scalar parameters, with errors that say what is allowed."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any


class ParameterError(ValueError, TypeError):
    """A bad parameter. Like scikit-learn's, it is caught as either kind of error."""


def check_integer(name: str, value: Any, *, at_least: int) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < at_least:
        raise ParameterError(f"{name} must be an integer of at least {at_least}, got {value!r}.")
    return int(value)


def check_number(
    name: str,
    value: Any,
    *,
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
) -> float:
    """A finite number in the given range. ``at_most=math.inf`` admits infinity."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if (
        (abs(number) < math.inf if at_most is None else number <= at_most)
        and (at_least is None or number >= at_least)
        and (above is None or number > above)
    ):
        return number
    limits = {"of at least": at_least, "above": above, "up to": at_most}
    wanted = " and ".join(f"{text} {limit}" for text, limit in limits.items() if limit is not None)
    kind = "a finite number" if at_most is None else "a number"
    raise ParameterError(f"{name} must be {kind} {wanted}, got {value!r}.")


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(repr(choice) for choice in choices)
        raise ParameterError(f"{name} must be one of {listed}, got {value!r}.")
    return value


def check_flag_or_auto(name: str, value: Any, *, auto: bool) -> bool:
    if value not in ("auto", True, False):
        raise ParameterError(f"{name} must be 'auto', True or False, got {value!r}.")
    return auto if value == "auto" else bool(value)


def check_flag(name: str, value: Any) -> bool:
    if value not in (True, False):
        raise ParameterError(f"{name} must be True or False, got {value!r}.")
    return bool(value)
