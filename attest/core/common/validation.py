"""From parsed JSON or TOML to a frozen model, or to what is wrong in the user's terms."""

import json
from datetime import date
from difflib import get_close_matches
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from attest.core.common.errors import InputError
from attest.core.common.text import shorten, some

Model = TypeVar("Model", bound=BaseModel)
_PROBLEMS_SHOWN = 5


def explain(error: ValidationError, name: str, model: type[BaseModel] | None = None) -> InputError:
    """What is wrong, and the fix: for a misspelt key, the nearest valid one."""
    problems, fixes = [], []
    for detail in error.errors(include_url=False)[:_PROBLEMS_SHOWN]:
        location = detail["loc"]
        place = shorten(".".join(str(part) for part in location), 120)
        if detail["type"] == "extra_forbidden":
            problems.append(f"unknown key {place!r}")
            if model is not None:
                fixes.append(_suggest(model, location))
        elif detail["type"] == "missing":
            problems.append(f"{place!r} is missing")
        else:
            message = detail["msg"].removeprefix("Value error, ")
            if detail["type"] == "string_pattern_mismatch":
                blank = not str(detail["input"]).strip()
                message = "must not be blank" if blank else "expected 64 lower-case hex digits"
            found = detail["input"]
            shown = "" if isinstance(found, dict | list) else f" (found {shorten(repr(found), 60)})"
            problems.append(f"{place}: {message}{shown}" if place else message)
    if error.error_count() > _PROBLEMS_SHOWN:
        problems.append(f"{error.error_count() - _PROBLEMS_SHOWN:,} more problems")
    return InputError(f"{name}: {'; '.join(problems)}.", " ".join(fixes) or "Correct the file.")


def _suggest(model: type[BaseModel], location: tuple[int | str, ...]) -> str:
    *parents, key = location
    tables = dict(_tables(model))
    path = tuple(part for part in parents if any(part in table for table in tables))
    keys = tables.get(path, [])
    if nearest := get_close_matches(str(key).lower(), keys, n=1):
        return f"Did you mean {nearest[0]!r}?"
    for table, others in sorted(tables.items(), key=lambda pair: len(pair[0])):
        if key in others:
            where = f"under [{'.'.join(table)}]" if table else "at the top, before any [table]"
            return f"{key!r} belongs {where}."
    return f"Valid keys there: {some(keys, 30)}."


def _tables(model: type[BaseModel], path: tuple[str, ...] = ()) -> list[tuple[Any, list[str]]]:
    """Every table of a model, as its path and its keys."""
    fields = {field.alias or key: field.annotation for key, field in model.model_fields.items()}
    tables = [(path, list(fields))]
    for key, annotation in fields.items():
        pending: list[Any] = [annotation]
        while pending:
            inner = pending.pop()
            if isinstance(inner, type) and issubclass(inner, BaseModel):
                tables += _tables(inner, (*path, key))
            pending += get_args(inner)
    return tables


def validate(model: type[Model], data: object, name: str) -> Model:
    """Turn parsed JSON or TOML into `model`, or say what is wrong in the user's terms."""
    try:
        encoded = json.dumps(data, default=_iso_format)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} cannot be read: {error}.", "Correct that value.") from None
    try:
        return model.model_validate_json(encoded)
    except ValidationError as error:
        raise explain(error, name, model) from None


def _iso_format(value: object) -> str:
    if isinstance(value, date):
        return value.isoformat()
    raise TypeError(f"a {type(value).__name__} is not allowed here")
