"""Reads from the tests' source, before any of it is imported, which files are marked and what they import."""

import ast
import os
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatch
from functools import cached_property
from importlib.machinery import PathFinder
from pathlib import Path

import pytest

#: A file with no such text is not worth parsing.
_MAY_MARK = re.compile(rb"""mark\.tapeline|marker\(\s*["']tapeline""")
_MAY_IMPORT = re.compile(rb"import")


class Sources:
    """The Python files that a session may collect, and the conftest.py files above them."""

    def __init__(self, config: pytest.Config, arguments: Sequence[str]) -> None:
        self._config = config
        here, root = config.invocation_params.dir, config.rootpath
        given = [here / argument.partition("::")[0] for argument in arguments]
        if not given and here == root:
            given = [path for pattern in config.getini("testpaths") for path in _matches(root, pattern)]
        # This early, the value of a conftest.py's own flag looks like an argument too.
        self._starts = [Path(os.path.abspath(path)) for path in given if os.path.exists(path)] or [here]

    def has_marks(self) -> bool:
        return any(map(is_marked, self._files()))

    def serves_marked_tests(self, file: str) -> bool:
        """Whether this is a file with marked tests, a conftest.py of one, or something that those import."""
        return os.path.realpath(file) in self._needed

    @cached_property
    def _needed(self) -> set[str]:
        files = set(self._files())
        marked = set(filter(is_marked, files))
        # A conftest.py that names the marker may put it on any test below it.
        marking = {one.parent for one in marked if one.name == "conftest.py"}
        marked |= {one for one in files if marking.intersection(one.parents)}
        unread = [*marked, *(files & {folder / "conftest.py" for one in marked for folder in one.parents})]
        needed = set()
        while unread:
            if (real := os.path.realpath(file := unread.pop())) not in needed:
                needed.add(real)
                # An installed library counts, but what it imports in turn is not followed.
                unread += () if "site-packages" in file.parts else _imported_by(file)
        return needed

    def _files(self) -> Iterator[Path]:
        skipped, tests = self._config.getini("norecursedirs"), self._config.getini("python_files")
        for start in self._starts:
            yield from filter(os.path.isfile, (folder / "conftest.py" for folder in start.parents))
            if start.suffix == ".py":
                yield start
            for folder, folders, names in os.walk(start):
                if "pyvenv.cfg" in names or "conda-meta" in folders:
                    folders.clear()
                    continue
                folders[:] = [name for name in folders if not _is_like(folder, name, skipped)]
                for name in (name for name in names if name.endswith(".py")):
                    if name == "conftest.py" or _is_like(folder, name, tests):
                        yield Path(folder, name)


def _matches(root: Path, pattern: str) -> list[Path]:
    return [root / pattern] if (root / pattern).exists() else list(root.glob(pattern))


def _is_like(folder: str, name: str, patterns: Sequence[str]) -> bool:
    """As in pytest, a pattern with a slash is for the end of the path."""
    return any(
        fnmatch(f"{folder}/{name}", f"*/{one}") if "/" in one else fnmatch(name, one) for one in patterns
    )


def is_marked(file: Path) -> bool:
    """A file that takes its marker from elsewhere is known by its tapes."""
    if os.path.isdir(tapes := file.parent / "tapes" / file.stem) and any(tapes.glob("*.tape")):
        return True
    return any(map(_is_mark, _nodes(file, _MAY_MARK)))


def _is_mark(node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute):
        return node.attr == "tapeline" and _last_name(node.value) == "mark"
    if isinstance(node, ast.Call) and _last_name(node.func) in ("add_marker", "applymarker"):
        return any(isinstance(one, ast.Constant) and one.value == "tapeline" for one in node.args)
    return False


def _last_name(node: ast.AST) -> str:
    return str(getattr(node, "attr", getattr(node, "id", "")))


def _nodes(file: Path, sign: re.Pattern[bytes]) -> list[ast.AST]:
    """Nothing for a file that cannot be read or parsed, which pytest will report."""
    with suppress(OSError, SyntaxError, ValueError, RecursionError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if sign.search(source := file.read_bytes()):
            return list(ast.walk(ast.parse(source)))
    return []


def _imported_by(file: Path) -> Iterator[Path]:
    # pytest puts a test's folder, or the one above its package, on sys.path only as it imports the test.
    anywhere = [*sys.path, *map(str, file.parents)]
    for node in _nodes(file, _MAY_IMPORT):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _files_of(alias.name, anywhere)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(file.parents):
            folders = [str(file.parents[node.level - 1])] if node.level else anywhere
            for alias in node.names:
                name = f"{'.' * node.level}{node.module or ''}.{alias.name}"
                yield from _files_of(name, folders)


def _files_of(module: str, folders: list[str]) -> Iterator[Path]:
    """The files that importing a dotted name runs, found without running them."""
    if module.partition(".")[0] in (*sys.stdlib_module_names, "pytest"):
        return
    for part in filter(None, module.split(".")):
        if not (found := PathFinder.find_spec(part, folders)):
            return
        if found.origin and found.origin.endswith(".py"):
            yield Path(found.origin)
        folders = [os.path.join(folder, part) for folder in folders]
