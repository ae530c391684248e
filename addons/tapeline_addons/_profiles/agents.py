"""The bookkeeping of coding agents. A profile never covers what the model is asked to do."""

from typing import NamedTuple

from tapeline_store._events import header
from tapeline_store._run import Run

from .._settings import SlotRule
from .rules import BuiltInRule


class Profile(NamedTuple):
    """One client's habits. It applies to a run that shows one of its signs."""

    name: str
    #: How its User-Agent begins, or the name of its program.
    signs: tuple[str, ...]
    #: Values that are new in each session.
    slots: tuple[SlotRule, ...] = ()
    #: Endpoints that it asks only while a cache is cold, so that either side may lack them.
    cached: tuple[str, ...] = ()
    #: These are background in any run, since no other program uses them.
    telemetry: tuple[str, ...] = ()


def _ignored(endpoint: str, path: str, pattern: str = "") -> SlotRule:
    return BuiltInRule(endpoint=endpoint, path=path, pattern=pattern, scope="ignored")


_MESSAGES, _RESPONSES = "*/*v1/messages*", "*/*responses*"
_KERNEL = r"(?m)^ *(?:- )?OS Version: \w+ (\S+)$"

PROFILES = (
    Profile(
        "Claude Code",
        ("claude-cli/", "claude-code/"),
        slots=(
            _ignored(_MESSAGES, "$.metadata.user_id"),
            _ignored(_MESSAGES, "$.system[0].text", r"\Ax-anthropic-billing-header:((?: \w+=[\w.-]+;)+)"),
            _ignored(_MESSAGES, "$.system", _KERNEL),
            _ignored(_MESSAGES, "$.messages[?@.role == 'system']", _KERNEL),
            _ignored("api.anthropic.com/api/eval/*", "$.attributes"),
            BuiltInRule(endpoint="GET api.anthropic.com/api/*", header="if-none-match", scope="ignored"),
        ),
        cached=("GET api.anthropic.com/api/*", "POST api.anthropic.com/api/eval/*"),
        telemetry=(
            "POST api.anthropic.com/api/event_logging/*",
            "POST api.anthropic.com/api/claude_code/metrics",
        ),
    ),
    Profile(
        "Codex",
        ("codex_exec/", "codex_cli_rs/"),
        slots=(
            _ignored(_RESPONSES, "$.prompt_cache_key"),
            _ignored(_RESPONSES, "$.client_metadata"),
            _ignored(_RESPONSES, "$.input[*].internal_chat_message_metadata_passthrough"),
            _ignored(
                _RESPONSES, "$.input[*].id", r"\A[a-z]+_([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\Z"
            ),
            _ignored(_RESPONSES, "$.input[*].output", r"\AChunk ID: (\w+)"),
            _ignored(
                _RESPONSES, "$.input[*].output", r"\AChunk ID:.*\n(?:.+\n){1,3}Original token count: (\d+)"
            ),
        ),
        cached=(
            "GET chatgpt.com/backend-api/codex/models",
            "GET chatgpt.com/backend-api/plugins/*",
            "*github.com/*openai/plugins*",
        ),
        telemetry=("POST ab.chatgpt.com/otlp/*",),
    ),
    Profile("Gemini CLI", ("GeminiCLI",), telemetry=("POST play.googleapis.com/log",)),
    Profile("aider", ("aider",), cached=("GET */*/aider-chat/json",)),
)


def profiles_of(run: Run) -> list[Profile]:
    agents = {header(step.request.headers, "user-agent") for step in run.steps}
    # The program may have been started through another, such as `uvx` or `python -m`.
    programs = {word.rpartition("/")[2] for word in run.info.command[:3]}
    return [
        profile
        for profile in PROFILES
        if programs.intersection(profile.signs) or any(one.startswith(profile.signs) for one in agents)
    ]
