"""Takes the plugin's variables away while a module that only unmarked tests need is imported.

A client that is made with them has a proxy, which an unmarked test does not expect: httpx then passes over a
transport that the test has swapped for a mock.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class ImportHook:
    """A finder that finds what the others do, and sets the variables for the time that each module runs."""

    def __init__(self, is_unneeded: Callable[[str], bool], point: Callable[[bool], None]) -> None:
        """`is_unneeded` is given a module's file. `point` lays the variables, or takes them away."""
        self._is_unneeded = is_unneeded
        self._point = point
        self._thread = threading.get_ident()
        #: For each module that is running, whether it has the variables.
        self._running: list[bool] = []
        self._is_finding = False

    @contextmanager
    def installed(self) -> Iterator[None]:
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not self]

    def find_spec(self, name: str, path: Any, target: ModuleType | None = None) -> ModuleSpec | None:
        # What a needed module imports is needed too.
        if self._is_finding or any(self._running) or threading.get_ident() != self._thread:
            return None
        self._is_finding = True
        try:
            finders = (one for one in sys.meta_path if hasattr(one, "find_spec"))
            spec = next(filter(None, (one.find_spec(name, path, target) for one in finders)), None)
        finally:
            self._is_finding = False
        if spec and (spec.origin or "").endswith(".py") and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec, self)  # type: ignore[assignment]
        return spec

    @contextmanager
    def running(self, file: str) -> Iterator[None]:
        if self not in sys.meta_path:  # the module was found earlier, and is loaded lazily
            yield
            return
        self._running.append(any(self._running) or not self._is_unneeded(file))
        self._point(self._running[-1])
        try:
            yield
        finally:
            self._running.pop()
            self._point(self._running[-1] if self._running else True)


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, spec: ModuleSpec, hook: ImportHook) -> None:
        self._loader: Any = spec.loader
        self._spec = spec
        self._hook = hook

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        __tracebackhide__ = True
        module.__loader__ = self._spec.loader = self._loader
        with self._hook.running(str(self._spec.origin)):
            self._loader.exec_module(module)
