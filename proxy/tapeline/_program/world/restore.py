"""Brings a workspace to its recorded start. It deletes and overwrites, so it runs only on an overlay."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from . import survey
from .git import Git

if TYPE_CHECKING:
    from tapeline_addons._workspace.shapes import File, Repository, Tree


def restore(root: str, tree: Tree, needed: Collection[str], config: str) -> list[str]:
    """Returns notes on what could not be restored. Ignored paths that hold one of the `needed` stay."""
    git = tree["git"]
    notes = _check_out(Git(root), git, config) if git else []
    for path, file in sorted(tree["files"].items(), key=lambda item: item[1] is not None):
        if file and "sha256" in file:
            notes.append(f"{path} could not be inspected and was not kept, so the live tree's was used")
        else:
            _put(root, path, file)
    if git:
        _stage(Git(root), git)
    _remove_strays(root, tree, needed)
    for path in tree["ignored"]:
        # An empty folder is enough for a listing to look the same.
        if path.endswith("/"):
            with suppress(OSError):
                os.makedirs(_inside(root, path[:-1]), exist_ok=True)
    wanted = (path for path in tree["ignored"] if ".tapeline" not in path.split("/"))
    if absent := [path for path in wanted if not os.path.lexists(os.path.join(root, path))]:
        notes.append(f"git ignores these, and this clone lacks them: {', '.join(absent[:5])}")
    for folder, inner in tree.get("nested", {}).items():
        if survey.is_repository(f"{root}/{folder}", inner):
            notes += restore(f"{root}/{folder}", inner, survey.within(folder, needed), config)
        else:
            notes.append(
                f"this clone lacks the repository in {folder}, or its commit: try `git submodule update`"
            )
    _stamp(root, tree)
    if git and tree["stamps"]:
        Git(root).text("update-index", "-q", "--refresh", may_fail=True)
    return notes


def _check_out(git: Git, state: Repository, config: str) -> list[str]:
    for name in set(
        git.names("config", "--local", "--name-only", "--get-regexp", f"^({config})$", may_fail=True)
    ):
        git.text("config", "--local", "--unset-all", name)
    for name, value in state["config"].items():
        git.text("config", "--local", "--", name, value)
    missing = git.missing(set(state["refs"].values()))
    wanted = {name: target for name, target in state["refs"].items() if target not in missing}
    present = git.refs()
    # A name cannot be both a ref and a folder of refs, so what goes must go first.
    gone = "".join(f"delete {name}\n" for name in present if name not in wanted)
    moved = "".join(f"update {name} {to}\n" for name, to in wanted.items() if present.get(name) != to)
    for orders in filter(None, [gone, moved]):
        git.text("update-ref", "--no-deref", "--stdin", given=orders)
    if state["branch"]:
        git.text("symbolic-ref", "HEAD", state["branch"])
    else:
        git.text("update-ref", "--no-deref", "HEAD", state["commit"])
    git.text("read-tree", "--reset", "-u", "--no-recurse-submodules", git.tree_of(state["commit"]))
    lost = sorted(state["refs"].keys() - wanted.keys())
    return [f"this clone lacks the commits of these refs: {', '.join(lost[:5])}"] if lost else []


def _stage(git: Git, state: Repository) -> None:
    def entries() -> Iterator[str]:
        for path, file in state["staged"].items():
            name = git.raw("hash-object", "-w", "--stdin", given=survey.content(file) if file else b"")
            mode = 0 if not file else stat.S_IFLNK if "link" in file else stat.S_IFREG | file["mode"]
            yield f"{mode:o} {name.decode().strip()}\t{path}\0"

    if state["staged"]:
        git.text("update-index", "-z", "--index-info", given="".join(entries()))


def _remove_strays(root: str, tree: Tree, needed: Collection[str]) -> None:
    """What the live tree has gained since, such as the recorded run's own caches."""
    paths, ignored = survey.others(Git(root)) if tree["git"] else survey.listing(root, None, ())
    kept = {path.removesuffix("/") for path in (*tree["files"], *tree["ignored"], *tree.get("nested", ()))}
    leading = {folder for path in kept for folder in _up_from(path)}
    in_use = {folder for path in needed for folder in _up_from(path)}
    for path in (*paths, *(path for path in ignored if path.removesuffix("/") not in in_use)):
        path = path.removesuffix("/")
        if path not in leading and kept.isdisjoint(_up_from(path)):
            _put(root, path, None)


def _stamp(root: str, tree: Tree) -> None:
    for path, (mode, milliseconds) in sorted(tree["stamps"].items(), reverse=True):
        with suppress(OSError, OverflowError):
            full = _inside(root, path)
            if stat.S_ISDIR(mode):
                os.makedirs(full, exist_ok=True)
            found = os.lstat(full)
            if stat.S_IFMT(found.st_mode) == stat.S_IFMT(mode) and not stat.S_ISLNK(mode):
                if found.st_mode != mode:
                    os.chmod(full, mode & 0o777)
                if found.st_mtime_ns // 10**6 != milliseconds:
                    os.utime(full, ns=(milliseconds * 10**6,) * 2)


def _put(root: str, path: str, file: File | None) -> None:
    full = _inside(root, path)
    if os.path.isdir(full) and not os.path.islink(full):
        shutil.rmtree(full)
    with suppress(FileNotFoundError, NotADirectoryError):
        os.unlink(full)
    if file is None:
        with suppress(OSError):  # folders that are now empty
            for folder in _up_from(os.path.dirname(path)):
                os.rmdir(os.path.join(root, folder))
        return
    for folder in reversed(list(_up_from(os.path.dirname(path)))):
        if not os.path.isdir(os.path.join(root, folder)):
            _put(root, folder, None)
    os.makedirs(os.path.dirname(full), exist_ok=True)
    if "link" in file:
        os.symlink(file["link"], full)
    else:
        with open(full, "wb") as written:
            written.write(survey.content(file))
        os.chmod(full, file["mode"] & 0o777)


def _inside(root: str, path: str) -> str:
    """The full path. A link on the way to it is taken away, so that nothing is written through one."""
    for folder in reversed(list(_up_from(os.path.dirname(path)))):
        if os.path.islink(link := os.path.join(root, folder)):
            os.unlink(link)
    return os.path.join(root, path)


def _up_from(path: str) -> Iterator[str]:
    while path:
        yield path
        path = os.path.dirname(path)
