"""How a hook refuses. Any other exception fails the request with a 5xx, and is logged with its traceback."""

from dataclasses import dataclass, field
from typing import Literal

from .values import dumps


@dataclass(frozen=True)
class FieldError:
    field: str
    reason: str
    detail: str
    value: str | None = None


@dataclass
class Errors:
    """What is wrong with an object's fields. A field is named by its path, such as `spec.ports[0].name`."""

    found: list[FieldError] = field(default_factory=list)

    def invalid(self, path: str, value: object, why: str) -> None:
        """The value is wrong."""
        self.found.append(FieldError(path, "FieldValueInvalid", why, dumps(value)))

    def required(self, path: str, why: str = "") -> None:
        """The field must be set."""
        self.found.append(FieldError(path, "FieldValueRequired", why))

    def forbidden(self, path: str, why: str) -> None:
        """The field may not be set, or not be changed."""
        self.found.append(FieldError(path, "FieldValueForbidden", why))

    def duplicate(self, path: str, value: object) -> None:
        """The value is there twice."""
        self.found.append(FieldError(path, "FieldValueDuplicate", "", dumps(value)))

    def fields(self) -> list[str]:
        """The paths that have errors, in order."""
        return [error.field for error in self.found]


class Invalid(Exception):
    """A 422, from a hook that is not handed an `Errors`."""

    def __init__(self, errors: Errors) -> None:
        super().__init__(", ".join(errors.fields()))
        self.errors = errors

    @classmethod
    def at(cls, path: str, value: object, why: str) -> "Invalid":
        """About one field. From a conversion, it says that the other version has no form for the value."""
        errors = Errors()
        errors.invalid(path, value, why)
        return cls(errors)


class Denied(Exception):
    """A refusal, with an HTTP status from 400 to 499."""

    def __init__(self, message: str, code: int = 403) -> None:
        super().__init__(message)
        self.code = code


ReadProblem = Literal["not-served", "forbidden", "invalid", "unavailable"]


class ReadError(Exception):
    """Other objects could not be read. `not-served` is not the same as there being no objects."""

    def __init__(self, problem: ReadProblem, message: str) -> None:
        super().__init__(message)
        self.problem = problem


class ApiError(Exception):
    """The server has refused a controller's call. `reason` is such as `NotFound` or `AlreadyExists`."""

    def __init__(self, code: int, reason: str, message: str) -> None:
        super().__init__(message)
        self.code, self.reason = code, reason
