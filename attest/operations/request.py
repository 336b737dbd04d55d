"""The base of the requests through which the command line and Python reach an operation."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self


@dataclass(frozen=True, kw_only=True)
class Request:
    """An operation's options. Each field is named as its flag is, and as its keyword in Python."""

    @classmethod
    def of(cls, arguments: Mapping[str, Any], **derived: Any) -> Self:
        """Pick the request out of a function's or a command's arguments, which may hold others.

        `derived` gives the fields that have no argument of the same name.
        """
        names = {field.name for field in fields(cls)} & arguments.keys()
        return cls(**{name: arguments[name] for name in names} | derived)
