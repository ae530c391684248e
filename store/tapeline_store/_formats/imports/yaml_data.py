"""YAML as plain data. No tag makes an object, or runs anything.

Recorders write YAML 1.1 or 1.2, and each leaves bare some strings that the other would misread: `1:30` is a
number in 1.1, and `1e3` in 1.2. So a bare word is a string unless both versions take it for something else.
"""

import re
from dataclasses import dataclass
from typing import Any, ClassVar

import yaml

from ..._errors import FormatError
from ..._limits import MAX_DEPTH

#: Aliases let a small file stand for a huge one. It may hold this many times its own length in nodes.
_MOST_NODES_PER_CHARACTER = 20
_STANDARD = "tag:yaml.org,2002:"
_BARE_WORDS = {
    "null": (r"~|null|Null|NULL|", ["~", "n", "N", ""]),
    "bool": (r"true|True|TRUE|false|False|FALSE", list("tTfF")),
    "int": (r"-?(?:0|[1-9][0-9]*)", list("-0123456789")),
    "float": (r"-?[0-9]+\.[0-9]+(?:[eE][-+][0-9]+)?|-?\.inf|\.nan", list("-.0123456789")),
    "merge": (r"<<", ["<"]),
}


@dataclass(frozen=True, eq=False)
class Tagged:
    """Where a recorder wrote one of its language's objects: the tag, and the plain data under it."""

    tag: str
    value: Any

    @property
    def arguments(self) -> list[Any]:
        """What Python would make the object from."""
        found = self.value.get("args") if isinstance(self.value, dict) else self.value
        return found if isinstance(found, list) else []


class _Loader(yaml.CSafeLoader):
    """Knows JSON's types and bytes. Any other tag is read as the text, list or mapping that it stands on."""

    yaml_implicit_resolvers = {}
    yaml_constructors: ClassVar = {
        _STANDARD + name: yaml.CSafeLoader.yaml_constructors[_STANDARD + name]
        for name in ("null", "bool", "int", "float", "binary", "str", "seq", "map")
    }


def _untagged(loader: _Loader, tag: str, node: yaml.Node) -> object:
    if isinstance(node, yaml.ScalarNode):
        is_bytes = tag in ("!binary", f"{_STANDARD}python/bytes")
        value: object = loader.construct_yaml_binary(node) if is_bytes else node.value
    elif isinstance(node, yaml.SequenceNode):
        value = loader.construct_sequence(node, deep=True)
    else:
        assert isinstance(node, yaml.MappingNode)
        value = loader.construct_mapping(node, deep=True)
    name = tag.removeprefix(_STANDARD)
    is_object = name.startswith(("python/object", "python/name", "python/module", "!ruby/object"))
    return Tagged(name, value) if is_object else value


_Loader.add_multi_constructor("", _untagged)
for _name, (_pattern, _first) in _BARE_WORDS.items():
    _Loader.add_implicit_resolver(_STANDARD + _name, re.compile(rf"(?:{_pattern})\Z"), _first)


def load(text: str) -> object:
    try:
        _check_size(text)
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError, LookupError) as error:
        raise FormatError(f"it is not valid YAML: {' '.join(str(error).split())}") from None


def _check_size(text: str) -> None:
    """Count what the document expands to, before libyaml recurses into it."""
    total, sizes, starts = 0, dict[str | None, int](), list[tuple[str | None, int]]()
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            starts.append((event.anchor, total))
            total += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = starts.pop()
            sizes[anchor] = total - start
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1 + len(event.value) // 16
            total += sizes[event.anchor]
        elif isinstance(event, yaml.AliasEvent):
            total += sizes.get(event.anchor, 1)
        if len(starts) > MAX_DEPTH:
            raise FormatError(f"it is nested more than {MAX_DEPTH} levels deep")
        if total > _MOST_NODES_PER_CHARACTER * len(text):
            raise FormatError("its YAML aliases expand to far more than the file holds")
