import re
from collections.abc import Mapping
from typing import Literal, NotRequired, TypedDict

Operator = Literal["In", "NotIn", "Exists", "DoesNotExist"]

_WORD = re.compile(r"[-\w./]*", re.ASCII)
_TERM = re.compile(r"\s*(!?)\s*([-\w./]+)\s*(?:(==?|!=)\s*([-\w.]*)|\s(in|notin)\s*\(([-\w., ]*)\))?\s*(?:,|$)")


class LabelSelectorRequirement(TypedDict):
    """A requirement on one label."""

    key: str
    operator: Operator
    values: NotRequired[list[str]]


class LabelSelector(TypedDict, total=False):
    """Selects the objects whose labels meet every requirement. An empty one selects all."""

    matchLabels: dict[str, str]
    matchExpressions: list[LabelSelectorRequirement]


def selector_matches(selector: LabelSelector, labels: Mapping[str, str]) -> bool:
    """Whether it selects an object with these labels."""

    def is_met(required: LabelSelectorRequirement) -> bool:
        if required["operator"] in ("In", "NotIn"):
            return (labels.get(required["key"]) in required.get("values", [])) == (required["operator"] == "In")
        return (required["key"] in labels) == (required["operator"] == "Exists")

    has_all = selector.get("matchLabels", {}).items() <= labels.items()
    return has_all and all(map(is_met, selector.get("matchExpressions", [])))


def _word(text: str) -> str:
    """Text that would be read as a selector's syntax is in no label. It becomes something that the host refuses."""
    return text if _WORD.fullmatch(text) else "(invalid)"


def selector_text(selector: LabelSelector) -> str:
    """As a query takes it, such as `tier=web,zone in (a,b)`."""
    terms = [f"{_word(key)}={_word(value)}" for key, value in sorted(selector.get("matchLabels", {}).items())]
    for required in selector.get("matchExpressions", []):
        key, values = _word(required["key"]), ",".join(map(_word, required.get("values", [])))
        forms = {"In": f"{key} in ({values})", "NotIn": f"{key} notin ({values})", "Exists": key}
        terms.append(forms.get(required["operator"], f"!{key}"))
    return ",".join(terms)


def parse_selector(text: str) -> LabelSelector:
    requirements, at = [], 0
    while at < len(text):
        term = _TERM.match(text, at)
        if not term:
            raise ValueError(f"{text!r} is not a label selector")
        negation, key, sign, value, word, values = term.groups()
        operator: Operator = "DoesNotExist" if negation else "Exists"
        if sign or word:
            operator = "NotIn" if (sign or word) in ("!=", "notin") else "In"
        choices = [choice.strip() for choice in (value or values or "").split(",")]
        requirements.append(LabelSelectorRequirement(key=key, operator=operator, values=choices))
        at = term.end()
    return {"matchExpressions": requirements}
