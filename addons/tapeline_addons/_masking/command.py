"""Masks a command line, which is kept with its run."""

import re
from collections.abc import Sequence

from .masker import Masker

_VALUE = r"""("[^"]*"|'[^']*'|[^\s"'&]+)"""
#: These also look inside a word, since `sh -c` takes a whole command as one.
_ASSIGNMENT = re.compile(rf"(?<![\w-])(--?[\w-]+ +(?!-)|[\w-]+=){_VALUE}")
_HEADER = re.compile(r"""(?:^(?:-H)?|(?<=["'=]))([\w-]+): *([^"'\n]+)""")
_USER_FLAGS = ("-u", "--user", "--proxy-user", "--auth", "--cookie")


def mask_command(masker: Masker, command: Sequence[str]) -> tuple[str, ...]:
    def holds_credential(name: str, value: str) -> bool:
        if name in _USER_FLAGS:
            return ":" in value or "=" in value
        return masker.rules.names.is_parameter(name) or masker.rules.names.is_header(name)

    def assignment(found: re.Match[str]) -> str:
        if holds_credential(found[1].rstrip("= "), found[2]):
            return found[1] + masker.credential(found[2])
        return found[1] + _ASSIGNMENT.sub(assignment, found[2])

    def header(found: re.Match[str]) -> str:
        if not (masker.rules.names.is_header(found[1]) or found[1].lower() == "cookie"):
            return found[0]
        ((_, value),) = masker.headers(((found[1], found[2]),))
        return found[0].removesuffix(found[2]) + value

    masked: list[str] = []
    for before, word in zip(["", *command], command, strict=False):
        word = word.encode(errors="backslashreplace").decode()
        if re.fullmatch(r"--?[\w-]+", before) and not word.startswith("-") and holds_credential(before, word):
            masked.append(masker.credential(word))
        else:
            masked.append(masker.text(_ASSIGNMENT.sub(assignment, _HEADER.sub(header, word))))
    return tuple(masked)
