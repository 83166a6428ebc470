"""What `Annotated` can say of a field."""

from typing import Any

Schema = dict[str, Any]

_KEYWORDS = {
    *("default", "enum", "example", "format", "nullable", "pattern", "title", "multipleOf", "uniqueItems"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *(bound + what for bound in ("min", "max") for what in ("Length", "Items", "Properties")),
}


class Field:
    """Describes a field in `Annotated`: `Field("How big it is.", minimum=0)`.

    Keywords that Python cannot spell go in a dictionary, which is merged into the schema. `None` removes a keyword.
    """

    def __init__(self, description: str = "", verbatim: Schema | None = None, **keywords: Any) -> None:
        for unknown in keywords.keys() - _KEYWORDS:
            raise TypeError(f"a Field has no keyword {unknown!r}: use one of {', '.join(sorted(_KEYWORDS))}")
        self.keywords: Schema = {**(verbatim or {}), **keywords}
        if description:
            self.keywords["description"] = description
