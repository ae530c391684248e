"""The settings of a connection that can change an answer. They are part of each statement's key.

Otherwise one tenant's `SELECT * FROM users` would be answered with the rows of another's `search_path`.
"""

import re
from collections.abc import Sequence
from typing import Any

from ..._patterns import lazily
from ..statements import Fields
from . import sql

#: These say how long to wait or how to plan. A pool's connections may well differ in them.
_HARMLESS = lazily(
    r".*timeout|application_name|jit.*|enable_.*|.*work_mem|client_min_messages|synchronous_commit|log_.*"
)
_SET = lazily(
    r"(?is)set (?:session (?!authorization|characteristics))?(?!local |transaction |constraints )(.+)"
)
_NAMED = lazily(r"(?is)(time zone|session \w+|[^ =]+(?: \. [^ =]+)*) (?:= |to )?(.*)")
_SET_CONFIG = lazily(r"(?is)\bset_config \( (\S+)(?: :: \w+)? , (.+?)(?: :: \w+)? , false \)")
_ONLY_SETS = lazily(r"(?is)select (?:pg_catalog \. )?set_config \((?!.* (?:from|select|;) ).*")
_OTHER_NAMES = {"schema": "search_path", "names": "client_encoding"}
#: RESET ALL leaves these.
_KEPT = ("role", "sessionauthorization")


class Session:
    """Follows SET, RESET and set_config. What a transaction sets is undone if it is rolled back."""

    def __init__(self) -> None:
        self.settings: Fields = {}
        self._at_login: Fields = {}
        self._committed: Fields = {}

    def log_in(self, parameters: Fields) -> None:
        self._at_login = {
            name.lower(): one for name, one in parameters.items() if not _HARMLESS.fullmatch(name)
        }
        self.settings = self._committed = self._at_login

    def key_for(self, text: str) -> Fields:
        """What a pooled connection was last set to does not matter to the statement that sets it anew."""
        only_sets = _ONLY_SETS.fullmatch(" ; ".join(sql.about_settings(text)))
        return {"session": self.settings} if self.settings and not only_sets else {}

    def ran(self, text: str, parameters: Sequence[Any]) -> None:
        for statement in sql.about_settings(text):
            if (lower := statement.lower()) in ("discard all", "reset all"):
                self.settings = self._at_login | {
                    name: one for name, one in self.settings.items() if lower == "reset all" and name in _KEPT
                }
            elif lower.startswith("reset "):
                self._set(lower.removeprefix("reset "), None)
            elif (found := _SET.fullmatch(statement)) and (named := _NAMED.fullmatch(found[1])):
                self._set(named[1], None if named[2].lower() == "default" else named[2].strip("'"))
            for found in _SET_CONFIG.finditer(statement):
                name, value = (_value(one, parameters) for one in found.groups())
                self._set(str(name), value)

    def end_transaction(self, *, is_kept: bool) -> None:
        self.settings = self._committed = self.settings if is_kept else self._committed

    def _set(self, name: str, value: Any) -> None:
        name = name.lower().replace(" ", "").strip('"')
        name = _OTHER_NAMES.get(name, name)
        if not _HARMLESS.fullmatch(name):
            changed = {**self.settings, name: self._at_login.get(name) if value is None else value}
            self.settings = {name: one for name, one in changed.items() if one is not None}


def _value(word: str, parameters: Sequence[Any]) -> Any:
    is_parameter = re.fullmatch(r"\$[1-9]\d{0,4}", word) and int(word[1:]) <= len(parameters)
    return parameters[int(word[1:]) - 1] if is_parameter else word.strip("'")
