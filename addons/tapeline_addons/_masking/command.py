"""Masks a command line, which is kept with its run."""

import re
from collections.abc import Sequence

from .._patterns import lazily
from .masker import Masker

_VALUE = r"""("[^"]*"|'[^']*'|[^\s"'&]+)"""
#: These also look inside a word, since `sh -c` takes a whole command as one.
_ASSIGNMENT = lazily(rf"(?<![\w-])(--?[\w-]+ +(?!-)|[\w-]+=){_VALUE}")
_HEADER = lazily(r"""(?:^(?:-H)?|(?<=["'=]))([\w-]+): *([^"'\n]+)""")
_USER_FLAGS = ("-u", "--user", "--proxy-user", "--auth", "-b", "--cookie")
_WHOLE_WORD = lazily(r"(-u(?=\S+:)|[A-Z_][A-Z\d_]*=|--[\w-]+=)(.+)", re.DOTALL)


def mask_command(masker: Masker, command: Sequence[str]) -> tuple[str, ...]:
    def credential(value: str) -> str:
        masker.rules.notice("credential", value.strip("'\""))
        return masker.credential(value)

    def holds_credential(name: str, value: str) -> bool:
        if name in _USER_FLAGS:
            return ":" in value or "=" in value
        return masker.rules.names.may_be_parameter(name) or masker.rules.names.is_header(name)

    def assignment(found: re.Match[str]) -> str:
        if holds_credential(found[1].rstrip("= "), found[2]):
            return found[1] + credential(found[2])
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
            masked.append(credential(word))
        elif (
            before != "-c"
            and (whole := _WHOLE_WORD.fullmatch(word))
            and holds_credential(whole[1].rstrip("="), whole[2])
        ):
            masked.append(whole[1] + credential(whole[2]))
        else:
            masked.append(masker.text(_ASSIGNMENT.sub(assignment, _HEADER.sub(header, word))))
    return tuple(masked)
