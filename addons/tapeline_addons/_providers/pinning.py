"""Whether a model's name will always mean the same weights. That is up to its maker, and not to the API."""

import re

from .._patterns import lazily

_CLAUDE_DATED = lazily(r"[-@]20\d\d-?\d\d-?\d\d(?!\d)|-v\d+:\d+$")
_CLAUDE_GENERATION = lazily(r"claude-[a-z]+-(\d+)(?:[-.](\d\d?))?(?:-v\d+)?$")
_GEMINI_NUMBERED = lazily(r"[-@](\d{3,4}|\d\d-\d\d|\d\d-20\d\d)$|^gemma-\d")
_GEMINI_GENERATION = lazily(r"gemini-(\d+)(?:\.(\d+))?-")
_GEMINI_MOVING = lazily(r"-(latest|preview|exp)")
#: For every other maker.
_VERSIONED = lazily(
    r"""
    ^ft: | -v\d+:\d+$                     # a fine-tuned model, or a version on Bedrock
    | [-@] ( 20\d\d-?\d\d-?\d\d           # gpt-4o-2024-08-06
           | (0[1-9]|1[0-2]) [0-3]\d      # gpt-4-0613
           | 2\d (0[1-9]|1[0-2])          # mistral-large-2411
           | \d\d-20\d\d                  # command-r-08-2024
           | 0\d\d                        # gemini-2.0-flash-001
           ) (?![\da-z])
    """,
    re.VERBOSE | re.IGNORECASE,
)


def is_pinned(model: str, host: str) -> bool:
    """Azure's names are whatever their owners chose, and may be upgraded."""
    if host.endswith(".azure.com"):
        return False
    # A gateway may add the maker and a way of routing, as in `google/gemini-2.5-pro:nitro`.
    name = re.sub(r"^.*/|(:[a-z]+)+$", "", model)
    if "claude" in name:
        # Up to Claude 4.5, a name with no date is an alias. From 4.6 on, it names one snapshot.
        return bool(_CLAUDE_DATED.search(name)) or _generation(_CLAUDE_GENERATION, name) >= (4, 6)
    if name.startswith(("gemini", "gemma")):
        # Up to Gemini 2.0, a name with no number or date is an alias. From 2.5 on, a stable name is not.
        is_stable = _generation(_GEMINI_GENERATION, name) >= (2, 5) and not _GEMINI_MOVING.search(name)
        return is_stable or bool(_GEMINI_NUMBERED.search(name))
    return bool(_VERSIONED.search(model))


def _generation(pattern: re.Pattern[str], name: str) -> tuple[int, int]:
    found = pattern.search(name)
    return (int(found[1]), int(found[2] or 0)) if found else (0, 0)
