"""The checks that every API's `hazards` shares. Each names, in words, what is not known to be safe."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from .._patterns import lazily
from .reading import parameters

#: Models that search or browse by themselves, and OpenRouter's presets, which may hold tools.
#: Nous Research only makes models.
_ACTING_MODEL = lazily(r"(?<!nousre)search|sonar|compound|:online\b|@preset/", re.IGNORECASE)
#: The fields that describe a tool which the program runs. Gateways pass one API's to another.
_TOOL_FIELDS = """
    type name description short_description strict parameters input_schema output_schema input_examples format
    allowed_callers async defer_loading eager_input_streaming cache_control prompt_cache_breakpoint
    environment display_width display_height display_width_px display_height_px display_number enable_zoom
    configs max_characters max_wait_seconds
    disabled_safety_policies enable_prompt_injection_detection excluded_predefined_functions
"""
#: Choices that only say whether to use the tools on offer. Anthropic's `tool` picks one of them by name.
_CHOICE_MODES = ("none", "auto", "any", "required", "tool")


def unknown_fields(fields: Mapping[str, Any], safe: str | Collection[str]) -> Iterator[str]:
    """Those that are set and are not among the names, or the words, of `safe`.

    Only null and an empty list count as unset. `web_search_options: {}` turns searching on, and a 0 or a
    false may turn a safeguard off.
    """
    names = safe.split() if isinstance(safe, str) else safe
    return (f"`{name}`" for name, value in parameters(fields, names).items() if value != [])


def unknown_tool_fields(tool: Mapping[str, Any], also_safe: str = "") -> Iterator[str]:
    """For a kind of tool that the program runs. Another field might move it to the provider's side."""
    if tool.get("execution") == "client":
        also_safe += " execution"
    return (f"a tool with {name}" for name in unknown_fields(tool, f"{_TOOL_FIELDS} {also_safe}"))


def chosen_tools(choice: Any) -> list[dict[str, Any]]:
    """The tools that a `tool_choice` names. It can switch on a provider's tool that is declared nowhere."""
    choice = {"type": choice} if isinstance(choice, str) else choice
    if not choice or choice.get("type") in _CHOICE_MODES:
        return []
    if choice.get("type") == "allowed_tools":
        return [*(choice.get("tools") or ()), *((choice.get("allowed_tools") or {}).get("tools") or ())]
    return [choice]


def acting_models(*models: Any) -> Iterator[str]:
    """Those whose names say that they use tools which the request does not declare."""
    return (f"the tools of {model}" for model in models if _ACTING_MODEL.search(str(model)))
