"""Imports the user's handlers and lifespan. No other role imports user code."""

import importlib
import inspect
import sys
import traceback
from collections.abc import Callable, Collection
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

from gateway.config import Config
from gateway.config.mistakes import choose_from


class Code(NamedTuple):
    handlers: dict[str, Callable[..., Any]]  # by consumer
    lifespan: Callable[[], Any] | None


def is_async(function: Callable[..., Any]) -> bool:
    """Also behind a decorator, and for an object whose `__call__` is."""
    return (
        inspect.iscoroutinefunction(function)
        or inspect.iscoroutinefunction(inspect.unwrap(function))
        or inspect.iscoroutinefunction(type(function).__call__)
    )


def import_code(config: Config, consumers: Collection[str] = ()) -> Code:
    """The code of the named consumers, or of all. Raises ConfigError."""
    for name in consumers:
        if name not in config.consumers:
            raise config.error(f"there is no [consumers.{name}]. {choose_from(name, config.consumers)}")
    if not config.consumers:
        raise config.error("there is no [consumers.NAME], so a worker has nothing to do. Add one.")
    if (folder := str(config.path.parent.resolve())) not in sys.path:
        sys.path.insert(0, folder)
    handlers = {}
    for name in consumers or config.consumers:
        settings = config.consumers[name]
        handler = handlers[name] = _load(config, f"consumers.{name}.handler", settings.handler, ["job"])
        if inspect.isgeneratorfunction(handler) or inspect.isasyncgenfunction(handler):
            raise config.error(
                f"consumers.{name}.handler: it yields, so its body would never run. Use return."
            )
        try:
            getattr(handler, "check_options", dict)(settings.options)
        except ValueError as error:
            raise config.error(f"consumers.{name}.options: {error}") from None
    path = config.worker.lifespan
    return Code(handlers, _load(config, "worker.lifespan", path, []) if path else None)


def _load(config: Config, key: str, path: str, arguments: list[str]) -> Callable[..., Any]:
    module_name, _, name = path.partition(":")
    try:
        module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}."):
            file = f"{module_name.replace('.', '/')}.py"
            raise config.error(
                f"{key}: there is no module {module_name}. Put {file} beside this file."
            ) from None
        raise config.error(f"{key}: importing {module_name} failed{blame(config, error)}") from None
    try:
        function: Callable[..., Any] = reduce(getattr, name.split("."), module)  # type: ignore[assignment]
    except AttributeError:
        own = (config.path.parent / f"{module_name}.py").resolve()
        if own.exists() and own != Path(getattr(module, "__file__", None) or "").resolve():
            raise config.error(f"{key}: another module is called {module_name}. Rename {own.name}.") from None
        known = [found for found, value in vars(module).items() if inspect.isfunction(value)]
        raise config.error(f"{key}: {module_name} has no {name}. {choose_from(name, known)}") from None
    try:
        inspect.signature(function, follow_wrapped=False).bind(*arguments)
    except TypeError:
        raise config.error(
            f"{key}: it must be a function that is called as {name}({''.join(arguments)})"
        ) from None
    return function


def blame(config: Config, error: BaseException) -> str:
    """Where and why the user's code failed at start, in one line."""
    folder = str(config.path.parent.resolve())
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.filename.startswith(folder) and "site-packages" not in frame.filename
    ]
    where = (
        f" at {frames[-1].filename.removeprefix(folder + '/')}, line {frames[-1].lineno}" if frames else ""
    )
    return config.redact(f"{where}: {type(error).__name__}: {error}")
