"""What can be told from a statement's text. It is split into tokens, and not parsed."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from ..._patterns import lazily
from ..statements import Upkeep, word_set

_TOKEN = lazily(
    r"""(?P<space>\s+|--[^\n\r]*|/\*.*?(?:\*/|\Z))
    |(?P<string>[eE]'(?:[^'\\]++|''|\\.)*+'|'(?:[^']++|'')*+')
    |(?P<parameter>\$[0-9]{1,5})
    |(?P<block>(?P<tag>\$(?:[^\W\d]\w{0,62})?\$).*?(?:(?P=tag)|\Z))
    |(?P<word>[^\W\d][\w$]*+)
    |(?P<quoted>"(?:[^"]++|"")*+")
    |(?P<mark>[0-9]+|::|[<>!]=|<>|['"].*|.)""",
    re.VERBOSE | re.DOTALL,
)
_COMPARISONS = {"=", "<>", "!=", "<", ">", "<=", ">=", "like", "ilike", "to"}
#: What stands in the text where a string was taken out.
_TAKEN = "'?'"

_BEGIN = lazily(r"(begin|start transaction)\b[a-z ,]*")
_ENDS = {"commit": "COMMIT", "end": "COMMIT", "rollback": "ROLLBACK", "abort": "ROLLBACK"}
_SETTING = lazily(r"set (?!local |transaction |constraints )")
#: What drivers and pools send by themselves: pings, resets, and questions about the server and its types.
_LOOK_UP = lazily(
    r"select 1|(show|reset|discard) .*|close all|unlisten \*|"
    r"select (pg_catalog \. )?(version|current_schema|pg_advisory_unlock_all) \( \)|"
    r"select (current_setting \( 'jit' \) as cur , )?set_config \( 'jit' , \S+ , false \)( as new)?|"
    r"(select|with) .*\bfrom (pg_catalog \. )?pg_type\b.*",
    re.DOTALL,
)

_ABOUT_SETTINGS = lazily(r"(?i)(?:\A|;|\*/|\n)\s*(?:set|reset|discard)\s|set_config")
_COPY_LIST = lazily(r"(?is)copy (?:\( select ([^()]*?) from |[^()]+ \( ([^()]*) \) (?:to|from) )")

_READS = word_set("select show values table with fetch move close begin start commit end rollback abort")
_READS |= word_set("savepoint release deallocate listen unlisten declare explain set reset discard")
_WRITES = word_set("insert update delete merge into share prepared create execute refresh")
#: Any other word before a bracket may be a function that writes.
_HARMLESS = word_set(
    "select from where and or not in as on using join exists any all some values over filter by group "
    "having when then else case between like ilike is limit offset union intersect except distinct lateral "
    "materialized array row cast explain numeric decimal varchar char timestamp count sum min max avg abs "
    "round floor ceil coalesce nullif greatest least lower upper length trim substring position replace "
    "concat left right now date_trunc date_part extract to_char age row_number rank dense_rank lag lead "
    "array_agg string_agg json_agg jsonb_agg jsonb_each_text json_build_object jsonb_build_object "
    "row_to_json to_json to_jsonb unnest generate_series version current_schema current_database set_config "
    "recursive typeinfo_tree "
    "typebases current_setting format_type to_regtype to_regclass pg_advisory_unlock_all"
)


class _Token(NamedTuple):
    """A token, and the name of its group in the pattern."""

    kind: str
    text: str

    @property
    def name(self) -> str:
        return self.text.lower() if self.kind == "word" else self.text.strip('"') * (self.kind == "quoted")


class Text(NamedTuple):
    """A statement's text with its strings taken out, so that each can be masked by its column's name."""

    sql: str
    #: Each under the name of its column, or else of its place.
    strings: tuple[dict[str, str], ...]
    #: The column that each parameter is given to or compared with, by the parameter's own name.
    columns: dict[str, str]


@lru_cache(256)
def read(sql: str) -> Text:
    tokens = list(_tokens(sql))
    solid = [token for token in tokens if token.kind != "space"]
    strings: list[dict[str, str]] = []
    columns: dict[str, str] = {}
    for token, column in zip(solid, _columns(solid), strict=True):
        if token.kind == "string":
            strings.append({column or f"#{len(strings) + 1}": token.text[token.text.index("'") + 1 : -1]})
        elif token.kind == "parameter" and column:
            columns.setdefault(token.text, column)
    left = (one.text[: one.text.index("'")] + _TAKEN if one.kind == "string" else one.text for one in tokens)
    return Text("".join(left), tuple(strings), columns)


def restored(sql: str, strings: Iterable[dict[str, str]]) -> str:
    values = (value for one in strings for value in one.values())
    return "".join(
        one.text.replace("?", next(values, "?")) if one.kind == "string" else one.text for one in _tokens(sql)
    )


@lru_cache(256)
def assumed_tag(sql: str) -> str | None:
    """For a statement that may need no server: how the server says that it is done. Empty for none."""
    statements = _statements(sql)
    if len(statements) != 1:
        return None if statements else ""
    first, _, rest = (text := statements[0]).partition(" ")
    if _BEGIN.fullmatch(text):
        return "BEGIN" if first == "begin" else "START TRANSACTION"
    if first == "deallocate":
        return "DEALLOCATE ALL" if rest.removeprefix("prepare ") == "all" else "DEALLOCATE"
    return _ENDS.get(first) if rest in ("", "work", "transaction") else None


@lru_cache(256)
def upkeep(sql: str) -> Upkeep | None:
    statements = _statements(sql)
    if all(_LOOK_UP.fullmatch(one) and not _WRITES.intersection(one.split()) for one in statements):
        return "look_up"
    return "setting" if all(_SETTING.match(one) for one in statements) else None


@lru_cache(256)
def copied_columns(sql: str) -> list[str]:
    """Those that a COPY lists, or that its query does if that is plain. Empty if the text does not say."""
    listed = _COPY_LIST.match(" ".join(one.text for one in _tokens(sql) if one.kind != "space"))
    if not listed:
        return []
    names = [one.split()[-1].strip('"') for one in (listed[1] or listed[2]).split(",") if one.strip()]
    return names if len(set(names)) == len(names) and "*" not in names else []


@lru_cache(256)
def about_settings(sql: str) -> list[str]:
    """Its statements, if any may change a setting, with one space between tokens."""
    return _statements(sql, str) if _ABOUT_SETTINGS.search(sql) else []


def listens(sql: str) -> bool:
    return "listen" in sql.lower() and any(one.startswith("listen ") for one in _statements(sql))


def only_reads(sql: str) -> bool:
    tokens = list(_tokens(sql))
    # The server could end a nested comment, or a string with a backslash, at another place than we do.
    if any(
        (one.kind == "space" and "/*" in one.text[2:]) or (one.kind == "string" and "\\" in one.text)
        for one in tokens
    ):
        return False
    solid = [one for one in tokens if one.kind != "space"]
    for at, token in enumerate(solid):
        before = [one.text.lower() for one in solid[max(at - 2, 0) : at]]
        if before[-1:] in ([], [";"]) and token.text != ";" and token.text.lower() not in _READS | {"("}:
            return False
        if token.kind == "word" and token.name in _WRITES:
            return False
        if token.name and at + 1 < len(solid) and solid[at + 1].text == "(":
            is_foreign = before[-1:] == ["."] and before[0] != "pg_catalog"
            if token.kind == "quoted" or is_foreign or token.name not in _HARMLESS:
                return False
    return True


def _tokens(sql: str) -> Iterator[_Token]:
    return (_Token(found.lastgroup or "", found[0]) for found in _TOKEN.finditer(sql))


def _statements(sql: str, spell: Callable[[str], str] = str.lower) -> list[str]:
    """Each with one space between tokens."""
    words = (spell(one.text) for one in _tokens(sql) if one.kind != "space")
    return [" ".join(group) for is_end, group in groupby(words, ";".__eq__) if not is_end]


def _columns(tokens: list[_Token]) -> Iterator[str]:
    """For each token, the column whose value it is part of, if the text says."""
    compared, compared_depth, depth = "", 0, 0
    for at, (token, listed) in enumerate(zip(tokens, _by_place(tokens), strict=True)):
        word, before = token.text.lower(), tokens[at - 1] if at else token
        depth += (word == "(") - (word == ")")
        if (word in _COMPARISONS or word == "in") and before.name:
            compared, compared_depth = before.name, depth
        elif word == "," and at > 2 and tokens[at - 3].name == "set_config":
            compared, compared_depth = before.text.strip("'"), depth
        elif depth < compared_depth or (depth == compared_depth and word in _VALUE_ENDS):
            compared = ""
        yield "password" if token.kind == "string" and before.name == "password" else listed or compared


def _by_place(tokens: list[_Token]) -> Iterator[str]:
    """The same, where `INSERT INTO table (a, b)` or `SET (a, b)` lists columns, and lists of values follow.

    Those are the rows after VALUES, a SELECT's list, and the arguments of `unnest`.
    """
    names: list[str] = []
    stage, depth, before = "", 0, ""
    #: The depth of the list that is being read, the place in it, and the depth where another row may begin.
    inside, place, rows_at = -1, 0, -1
    for token in tokens:
        word = token.text.lower()
        depth += (word == "(") - (word == ")")
        if word == "insert" or (before, word) == ("set", "("):
            stage, names, inside, rows_at = "table" if word == "insert" else "names", [], -1, -1
        elif stage in ("table", "names") and word in ("values", "select", ")"):
            stage = "values" if stage == "names" else ""
        elif stage == "table" and word == "(":
            stage = "names"
        elif stage == "names":
            names += filter(None, [token.name])
        elif stage == "values" and word in (";", "conflict", "returning", "where"):
            stage, inside = "", -1
        elif stage == "values" and word == "," and depth == inside:
            place += 1
        elif depth < inside or (depth == inside and word == "from"):
            inside = -1
        elif stage == "values" and (inside < 0 or (before == "unnest" and not place)):
            opens_row = word == "(" and (before in ("values", "unnest", "=") or depth == rows_at)
            if opens_row or word == "select":
                inside, place, rows_at = depth, 0, depth if opens_row else -1
        before = word
        yield names[place] if inside >= 0 and place < len(names) else ""


_VALUE_ENDS = word_set(", ; and or where from returning order group limit offset then union join on")
