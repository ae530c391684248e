"""Reads from the tests' source, before any of it is imported, which files are marked and what they import."""

import ast
import os
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatch
from functools import cached_property
from importlib.machinery import PathFinder
from pathlib import Path

import pytest

#: A file with no such text is not worth parsing.
_MAY_MARK = re.compile(rb"""mark\.tapeline|marker\(\s*["']tapeline""")
_MAY_IMPORT = re.compile(rb"import|pytest_plugins")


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

    def imports_marks(self) -> bool:
        """Whether a file may take its marker from another module. This reads far more than `has_marks`."""
        return bool(self._perhaps_marked)

    def unneeded_files(self) -> set[str]:
        """The project's files that only unmarked tests are seen to import. Any other may be needed."""
        files = set(self._files())
        if files <= _with_conftests(set(filter(is_marked, files)), files):
            return set()
        needed = self._graph.reached_from(_with_conftests(self._perhaps_marked, files))
        return {str(one) for one in self._graph.reached_from(files) - needed if not _is_installed(one)}

    def serves_marked_tests(self, file: str) -> bool:
        """Whether this is a file with marked tests, a conftest.py of one, or something that those import."""
        return _real(file) in self._needed

    @cached_property
    def _needed(self) -> set[Path]:
        files = set(self._files())
        # By now a conftest.py may have added to sys.path.
        return _ImportGraph(sys.path).reached_from(_with_conftests(set(filter(is_marked, files)), files))

    @cached_property
    def _graph(self) -> "_ImportGraph":
        return _ImportGraph([*map(str, self._config.getini("pythonpath")), *sys.path])

    @cached_property
    def _perhaps_marked(self) -> set[Path]:
        """The files that name the marker, or that import one that does."""
        files = set(self._files())
        marking = set(filter(is_marked, self._graph.reached_from(files)))
        importers = self._graph.reaching(marking)
        return {one for one in files if _real(one) in importers or is_marked(one)}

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


class _ImportGraph:
    """Which files import which, by their real paths."""

    def __init__(self, folders: Sequence[str]) -> None:
        self._folders = list(folders)
        self._imports: dict[Path, set[Path]] = {}

    def reached_from(self, files: Iterable[Path]) -> set[Path]:
        """These, and what importing them may run."""
        unread, reached = list(files), set()
        while unread:
            if (real := _real(file := unread.pop())) not in reached:
                reached.add(real)
                if real not in self._imports:
                    # An installed library counts, but what it imports in turn is not followed.
                    found = () if _is_installed(file) else set(_imported_by(file, self._folders))
                    self._imports[real] = set(map(_real, found))
                unread += self._imports[real] - reached
        return reached

    def reaching(self, files: set[Path]) -> set[Path]:
        """These, and those of the files read so far whose import may run one of them."""
        found = set(files)
        while more := {one for one, imports in self._imports.items() if imports & found} - found:
            found |= more
        return found


def _with_conftests(marked: set[Path], files: set[Path]) -> set[Path]:
    # A conftest.py that names the marker may put it on any test below it.
    marking = {one.parent for one in marked if one.name == "conftest.py"}
    marked = marked | {one for one in files if marking.intersection(one.parents)}
    return marked | (files & {folder / "conftest.py" for one in marked for folder in one.parents})


def _real(file: Path | str) -> Path:
    return Path(os.path.realpath(file))


def _is_installed(file: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(file.parts)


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


def _imported_by(file: Path, path: Sequence[str]) -> Iterator[Path]:
    # pytest puts a test's folder, or the one above its package, on sys.path only as it imports the test.
    anywhere = [*path, *map(str, file.parents)]
    for node in _nodes(file, _MAY_IMPORT):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _files_of(alias.name, anywhere)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(file.parents):
            folders = [str(file.parents[node.level - 1])] if node.level else anywhere
            for alias in node.names:
                name = f"{'.' * node.level}{node.module or ''}.{alias.name}"
                yield from _files_of(name, folders)
        elif isinstance(node, ast.Assign) and _last_name(node.targets[0]) == "pytest_plugins":
            for plugin in ast.walk(node.value):
                if isinstance(plugin, ast.Constant):
                    yield from _files_of(str(plugin.value), anywhere)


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
