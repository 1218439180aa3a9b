"""The JMESPath expressions of the configuration, which pick ids, types and keys out of an event."""

import difflib
import hashlib
import math
import re
from collections.abc import Mapping
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions
from pydantic_core import core_schema

from gateway import payloads
from gateway.errors import GatewayError
from gateway.text import printable

ROOTS = ("body", "headers", "query", "digest")
UNSET: Any = object()
CREDENTIAL_HEADERS = frozenset({"authorization", "proxy-authorization", "cookie", "set-cookie"})

Node = Mapping[str, Any]
Path = tuple[str, ...]
_FUNCTIONS: Mapping[str, Any] = Functions.FUNCTION_TABLE


class ExpressionError(GatewayError):
    """An expression could not be evaluated on one event."""


class Scope:
    """What an expression sees. Header names are in lower case; the body is parsed when first needed."""

    __slots__ = ("_data", "_digest", "_query", "body", "headers")

    def __init__(
        self, body: bytes, headers: Mapping[str, str], query: Mapping[str, str], data: Any = UNSET
    ) -> None:
        self.body = body
        self.headers = headers
        self._query = query
        self._data = data
        self._digest = ""

    @property
    def query(self) -> Mapping[str, str]:
        return self._query

    @property
    def data(self) -> Any:
        if self._data is UNSET:
            self._data = payloads.parse_body(self.body, self.headers.get("content-type"))
        return self._data

    @property
    def digest(self) -> str:
        """The body's SHA-256, in hex."""
        if not self._digest:
            self._digest = hashlib.sha256(self.body).hexdigest()
        return self._digest


class Expression:
    """`roots` holds those of body, headers, query and digest that it reads, and `paths` the fields.

    `path` is the one field that it gives, if it is no more than a field.
    """

    __slots__ = ("_attribute", "_compiled", "_steps", "path", "paths", "roots", "text")

    def __init__(self, text: str) -> None:
        self.text = text
        self.paths: set[Path] = set()
        try:
            self._compiled = jmespath.compile(text)
            path = _trace(self._compiled.parsed, (), self.paths)
        except JMESPathError as error:
            raise ValueError(_syntax_advice(text, error)) from None
        except RecursionError:
            raise ValueError("this expression is nested too deeply") from None
        self.roots = frozenset(ROOTS if () in self.paths else (path[0] for path in self.paths))
        self.path = path or None
        # A plain path skips the interpreter, which costs ten times as much.
        self._attribute = _attribute(path[0]) if path else None
        self._steps = path[1:] if path else ()

    @property
    def holder(self) -> str | None:
        """JMESPath from the body to the object that holds this field, unless that is the body itself."""
        return ".".join(map(payloads.dumps, self._steps[:-1])) or None

    def search(self, scope: Scope) -> Any:
        if self._attribute:
            found = getattr(scope, self._attribute)
            try:
                for step in self._steps:
                    found = found.get(step)
            except AttributeError:
                return None
            return found
        document = {root: getattr(scope, _attribute(root)) for root in self.roots}
        for table in self.roots & {"headers", "query"}:
            document[table] = dict(document[table])
        try:
            return self._compiled.search(document)
        except Exception as error:  # The library lets TypeError, OverflowError and others through.
            raise ExpressionError(f"{self.text} cannot be evaluated: {_cause(error)}") from None

    def matches(self, scope: Scope) -> bool:
        """True unless the result is null, false or empty. As in all JMESPath, zero is true."""
        found = self.search(scope)
        return bool(found) or type(found) in (int, float)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and other.text == self.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __repr__(self) -> str:
        return f"Expression({self.text!r})"

    def __str__(self) -> str:
        return self.text

    def __reduce__(self) -> tuple[type["Expression"], tuple[str]]:
        return Expression, (self.text,)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: object, handler: object) -> core_schema.CoreSchema:
        def validate(value: object) -> Expression:
            if not isinstance(value, str | Expression):
                raise ValueError('write an expression in quotes, such as "body.id"')
            return cls(str(value))

        as_written = core_schema.to_string_ser_schema(when_used="always")
        return core_schema.no_info_plain_validator_function(validate, serialization=as_written)


def as_text(value: Any) -> str | None:
    """A found value as an id or key, or None where it would not tell one event from another."""
    if isinstance(value, str):
        return value if value.strip() else None
    if type(value) is int:
        return str(value)
    if _is_blank(value):
        return None
    # With one part of [body.shop, body.id] missing, unrelated events would share what is left.
    if isinstance(value, list) and any(map(_is_blank, value)):
        return None
    if isinstance(value, dict) and all(map(_is_blank, value.values())):
        return None
    try:
        return payloads.dumps(value)
    except TypeError:
        return None


def _is_blank(value: Any) -> bool:
    return value in (None, "", [], {}) or (isinstance(value, float) and not math.isfinite(value))


def _attribute(root: str) -> str:
    return "data" if root == "body" else root


def _cause(error: Exception) -> str:
    if isinstance(error, jmespath.exceptions.JMESPathTypeError):
        # Its own text repeats the value, which may be personal and megabytes long.
        return f"{error.function_name}() takes {' or '.join(error.expected_types)}, not {error.actual_type}"
    if isinstance(error, TypeError) and "not supported between" in str(error):
        return "it compares text with a number. Wrap the text in to_number()."
    return printable(f"{type(error).__name__}: {error}", 200)


def _syntax_advice(text: str, error: JMESPathError) -> str:
    bare = re.sub(r"""'[^']*'|"[^"]*"|`[^`]*`""", "''", text)
    if re.search(r"\w-\w", bare):
        advice = 'Put a name that has a hyphen in double quotes: headers."x-event-id".'
    elif re.search(r"[=<>(,]\s*-?\d", bare):
        advice = "Put a number in backticks: body.total > `100`."
    elif re.search(r"\.\d", bare):
        advice = "Put an index in brackets: body.items[0]."
    elif re.search(r"(?<![=!<>])=(?!=)|\s(and|or)\s|\bnot\s", bare):
        advice = "The operators are ==, !=, <, >, &&, || and !."
    else:
        advice = "Write something like body.customer.id or body.status == 'paid'."
    position = getattr(error, "lex_position", getattr(error, "lexer_position", None))
    where = "" if position is None else f" at character {position + 1}"
    return f"this is not valid JMESPath{where}. {advice}"


def _trace(node: Node, at: Path | None, paths: set[Path]) -> Path | None:
    """Checks `node`, applied to the value at the path `at`, and collects the paths that it reads.

    Returns the path of its result, or None where that is anything but a plain field.
    """
    kind, children = node["type"], node["children"]
    if kind == "field":
        if at is None:
            return None
        path = (*at, node["value"])
        _check_path(path)
        paths.add(path)
        return path
    if kind in ("current", "identity"):
        if at is not None:
            paths.add(at)
        return at
    if kind in ("subexpression", "index_expression", "pipe"):
        for child in children:
            at = _trace(child, at, paths)
        return at
    if kind in ("index", "slice"):
        _check_list(at)
    elif kind in ("projection", "filter_projection", "value_projection", "flatten"):
        over = _trace(children[0], at, paths)
        if kind != "value_projection":
            _check_list(over)
        for child in children[1:]:
            _trace(child, None, paths)
    else:
        operands = [_trace(child, None if kind == "expref" else at, paths) for child in children]
        if kind == "function_expression":
            _check_call(node["value"], len(children))
        elif kind == "comparator":
            _check_comparison(operands[0], children[1])
            _check_comparison(operands[1], children[0])
    return None


def _check_path(path: Path) -> None:
    root, name = path[0], path[-1]
    if root in ("true", "false", "null"):
        raise ValueError(f"{root} would be read as a field's name. Put it in backticks: `{root}`.")
    if root not in ROOTS:
        raise ValueError(
            f'"{root}" is not one of {", ".join(ROOTS)}, so it never matches. '
            f"Write body.{root} for a field of the body, or '{root}' in single quotes for text."
        )
    if root != "body" and len(path) > (1 if root == "digest" else 2):
        raise ValueError(f"{'.'.join(path[:-1])} is text and has no fields. Remove .{name}.")
    if root == "headers" and name != name.lower():
        raise ValueError(f'header names are in lower case here. Write headers."{name.lower()}".')
    if root == "headers" and name in CREDENTIAL_HEADERS:
        raise ValueError(f"the {name} header is a credential and is never kept. Use another field.")


def _check_list(path: Path | None) -> None:
    if path is not None and path[:1] != ("body",):
        raise ValueError("only the body can hold a list. Write something like body[0] or body.items[*].id.")


def _check_call(name: str, given: int) -> None:
    if name not in _FUNCTIONS:
        known = difflib.get_close_matches(name, _FUNCTIONS, n=1) or sorted(_FUNCTIONS)
        raise ValueError(f"there is no function {name}(). Use {', '.join(f'{each}()' for each in known)}.")
    wanted = _FUNCTIONS[name]["signature"]
    variadic = bool(wanted) and wanted[-1].get("variadic", False)
    if given < len(wanted) or (given > len(wanted) and not variadic):
        count = f"{len(wanted)}{' or more' if variadic else ''}"
        raise ValueError(f"{name}() takes {count} argument(s), not {given}")


def _check_comparison(path: Path | None, other: Node) -> None:
    is_text = path and path[0] != "body" and len(path) == (1 if path[0] == "digest" else 2)
    if path and is_text and other["type"] == "literal" and not isinstance(other["value"], str | None):
        raise ValueError(f"{'.'.join(path)} is text. Compare it with 'text', or wrap it in to_number().")
