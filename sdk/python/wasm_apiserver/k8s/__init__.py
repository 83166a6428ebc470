"""Kubernetes' own types, each with the schema that Kubernetes gives it.

A field whose type is `Quantity`, `Time` or `Duration` reaches a hook as such a value, not as text, and is written back
as it was read unless it is changed.
"""

from .conditions import Condition, Conditions, find_condition, is_condition_true, remove_condition, set_condition
from .quantity import Quantity
from .references import (
    IntOrString,
    LocalObjectReference,
    ObjectReference,
    OwnerReference,
    SecretKeySelector,
    TypedLocalObjectReference,
    scaled,
)
from .selector import LabelSelector, LabelSelectorRequirement, selector_matches, selector_text
from .times import Duration, Time, format_duration, parse_duration, parse_time

__all__ = [
    "Condition",
    "Conditions",
    "Duration",
    "IntOrString",
    "LabelSelector",
    "LabelSelectorRequirement",
    "LocalObjectReference",
    "ObjectReference",
    "OwnerReference",
    "Quantity",
    "SecretKeySelector",
    "Time",
    "TypedLocalObjectReference",
    "find_condition",
    "format_duration",
    "is_condition_true",
    "parse_duration",
    "parse_time",
    "remove_condition",
    "scaled",
    "selector_matches",
    "selector_text",
    "set_condition",
]
