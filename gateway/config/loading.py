"""Reads the configuration file and fills in `${NAME}` from the environment."""

import hashlib
import json
import os
import re
import tomllib
from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from pydantic import PrivateAttr, ValidationError

from gateway.config.mistakes import dangling_names, describe
from gateway.config.settings import FileSettings
from gateway.errors import ConfigError
from gateway.model import CANARY
from gateway.redaction import Redactor
from gateway.senders import Sender, SourceSettings

_VARIABLE = re.compile(r"\$\$\{|\$\{(?:([A-Za-z_]\w*)(?::-((?:(?!\$\{)[^}])*))?\})?")
_BARE_VARIABLE = re.compile(r"\$[A-Z][A-Z0-9_]*")
# Values that only some roles use. Elsewhere an unset variable in one of these stays as it is written.
_ROLE_SPECIFIC = re.compile(
    r"sources\.[^.]+\.(secrets|verify_token|app_key|public_url|api_key|api_url)|consumers\.[^.]+\.options"
    r"|canary_secret|notifier|monitors"
)
# What the ingress needs of them: all but the keys for fetching missed events.
TO_VERIFY = (
    "sources.*.secrets",
    "sources.*.verify_token",
    "sources.*.app_key",
    "sources.*.public_url",
    "canary_secret",
)


class Config(FileSettings):
    """The checked settings, and where they came from."""

    _path: Path = PrivateAttr()
    _digest: str = PrivateAttr()
    _environ: Mapping[str, str] = PrivateAttr()
    _redact: Redactor = PrivateAttr()

    @property
    def path(self) -> Path:
        return self._path

    @property
    def digest(self) -> str:
        """Identifies the file's meaning, whatever its comments, layout and environment."""
        return self._digest

    @property
    def environ(self) -> Mapping[str, str]:
        return self._environ

    @property
    def redact(self) -> Redactor:
        """Removes every secret that this process knows from a text."""
        return self._redact

    @property
    def database_url(self) -> str:
        return database_url(self._environ)

    @property
    def amqp_url(self) -> str | None:
        return self._environ.get("GATEWAY_AMQP_URL", "").strip() or None

    @property
    def all_sources(self) -> dict[str, SourceSettings]:
        """The sources that the ingress listens for: those of the file, and the one for canaries."""
        if not self.canary_secret:
            return self.sources
        canary = {
            "sender": "hmac",
            "secrets": [self.canary_secret],
            "header": "X-Signature",
            "dedupe_for": "1d",
        }
        canary |= {"id_from": "body.id", "type_from": "body.consumer", "return_result": True}  # type: ignore[dict-item]
        return self.sources | {CANARY: SourceSettings.model_validate(canary)}

    def sender(self, source: str) -> Sender:
        try:
            return Sender(self.all_sources[source])
        except ValueError as error:
            raise self.error(f"sources.{source}: {error}") from None

    def error(self, *mistakes: str) -> ConfigError:
        return _error(self._path, mistakes)


def _error(path: Path, mistakes: Iterable[str]) -> ConfigError:
    return ConfigError("\n".join(f"{path}: {mistake}" for mistake in mistakes))


def locate(
    path: Path | str | None = None, environ: Mapping[str, str] = os.environ
) -> tuple[Path, Mapping[str, str]]:
    """The configuration file, and the environment with what `gateway dev` keeps beside it as defaults."""
    path = Path(path or environ.get("GATEWAY_CONFIG") or "gateway.toml")
    kept_by_dev = path.parent / ".gateway" / "env.json"
    if os.access(kept_by_dev, os.R_OK):
        kept = json.loads(kept_by_dev.read_bytes())
        if environ.get("GATEWAY_DATABASE_URL") in (None, kept.get("GATEWAY_DATABASE_URL")):
            environ = {**kept, **environ}
    return path, environ


def database_url(environ: Mapping[str, str]) -> str:
    if url := environ.get("GATEWAY_DATABASE_URL"):
        return url
    raise ConfigError(
        "GATEWAY_DATABASE_URL is not set. Set it to postgresql://user:password@host:5432/database, "
        "or run `gateway dev` for a private database."
    )


def load(
    path: Path | str | None = None, *, environ: Mapping[str, str] = os.environ, needs: Collection[str] = ()
) -> Config:
    """`needs` holds globs for the role-specific values that the caller uses, such as "notifier" or "*"."""
    path, environ = locate(path, environ)
    try:
        written = tomllib.loads(path.read_text("utf-8-sig"))
    except FileNotFoundError:
        raise _error(
            path, ["no such file. Run `gateway init` to write one, or set GATEWAY_CONFIG."]
        ) from None
    except UnicodeDecodeError:
        raise _error(path, ["this file is not UTF-8. Save it as UTF-8."]) from None
    except tomllib.TOMLDecodeError as error:
        advice = 'Write each key once, and text or a duration in straight quotes: timeout = "10m"'
        raise _error(path, [f"this is not valid TOML: {error}. {advice}"]) from None
    except (OSError, RecursionError) as error:
        raise _error(path, [str(error)]) from None

    mistakes: list[str] = []
    filled = _fill(written, "", environ, needs, mistakes)
    if mistakes:
        raise _error(path, mistakes)
    try:
        config = Config.model_validate(filled)
    except ValidationError as error:
        raise _error(path, describe(error)) from None
    if mistakes := list(dangling_names(config)):
        raise _error(path, mistakes)
    config._path = path
    config._environ = environ
    config._redact = Redactor.of(filled, environ)
    config._digest = hashlib.sha256(json.dumps(written, sort_keys=True, default=str).encode()).hexdigest()[
        :12
    ]
    return config


def _fill(
    value: Any, key: str, environ: Mapping[str, str], needs: Collection[str], mistakes: list[str]
) -> Any:
    """A miswritten variable is refused, or its name would serve as a secret that anyone can guess."""

    def variable(found: re.Match[str]) -> str:
        name, default = found.groups()
        if found[0] == "$${":
            return "${"
        if name is None:
            mistakes.append(f"{key}: write ${{NAME}} or ${{NAME:-default}}, or $${{ for the text itself")
        elif environ.get(name, "").strip():
            return environ[name].rstrip("\r\n")  # as a value that was read from a file ends
        elif default is not None:
            return default
        elif _is_needed(key, needs):
            mistakes.append(f"{key}: the environment variable {name} is not set, or is empty. Set it.")
        return found[0]

    if isinstance(value, dict):
        return {
            name: _fill(item, f"{key}.{name}".lstrip("."), environ, needs, mistakes)
            for name, item in value.items()
        }
    if isinstance(value, list):
        return [_fill(item, key, environ, needs, mistakes) for item in value]
    if not isinstance(value, str):
        return value
    if _BARE_VARIABLE.fullmatch(value.strip()) and not key.startswith("consumers."):
        mistakes.append(f'{key}: put the name of a variable in braces: "${{NAME}}"')
    return _VARIABLE.sub(variable, value)


def _is_needed(key: str, needs: Collection[str]) -> bool:
    specific = _ROLE_SPECIFIC.match(key)
    return not specific or any(fnmatchcase(specific[0], need) for need in needs)
