"""A consumer's `options` table, checked."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

import httpx2
from pydantic import AfterValidator, ValidationError, model_validator

from gateway.units import Settings


def _check_url(url: str) -> str:
    try:
        parsed = httpx2.URL(url.strip())
    except httpx2.InvalidURL:
        parsed = httpx2.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host or (parsed.port or 0) > 65535:
        raise ValueError("write a whole URL, starting with http:// or https://")
    return url.strip()


HttpUrl = Annotated[str, AfterValidator(_check_url)]


class Options(Settings):
    @model_validator(mode="before")
    @classmethod
    def _drop_empty(cls, options: Mapping[str, Any]) -> Mapping[str, Any]:
        """`"${NAME:-}"` leaves an option out when the variable is not set."""
        return {name: value for name, value in options.items() if value != ""}

    @classmethod
    def read(cls, options: Mapping[str, Any]) -> Self:
        """Raises a ValueError that names each mistake, and repeats no value."""
        try:
            return cls.model_validate(options)
        except ValidationError as error:
            remedies = {
                "missing": "this option is required",
                "extra_forbidden": f"unknown option. Choose from: {', '.join(cls.model_fields)}",
            }
            mistakes = [
                ": ".join([*map(str, found["loc"]), remedies.get(found["type"], found["msg"])])
                for found in error.errors()
            ]
            raise ValueError("; ".join(mistakes).replace("Value error, ", "")) from None
