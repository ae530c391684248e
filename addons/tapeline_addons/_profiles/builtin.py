"""What Tapeline knows about real clients, so that they replay with no settings."""

from typing import NamedTuple

from .._patterns import lazily
from .._protocols.statements import SUBSCRIPTION, TRANSACTION
from .._settings import Preset, Scope
from .agents import PROFILES

#: Request headers that change the answer.
KEY_HEADERS = frozenset(
    {
        "anthropic-beta",
        "if-match",
        "if-modified-since",
        "if-none-match",
        "if-range",
        "if-unmodified-since",
        "last-event-id",
        SUBSCRIPTION,
        TRANSACTION,
        "openai-beta",
        "prefer",
        "range",
        "x-amz-copy-source",
        "x-amz-target",
        "x-goog-upload-command",
        "x-goog-upload-offset",
        "x-http-method-override",
        "x-tapeline-agent",
    }
)

#: Request headers that say how a request travels, or that clients fill anew each time.
INCIDENTAL_HEADER = lazily(
    r"accept-encoding|connection|content-(length|encoding|md5|digest)|date|expect|host|keep-alive|te|baggage|"
    r"transfer-encoding|user-agent|trace(parent|state)|sentry-trace|b3|x-b3-.*|x-datadog-.*|sec-websocket-key|"
    r"x-stainless-.*|amz-sdk-.*|x-amz-(date|content-sha256|user-agent|checksum-.*)|x-goog-api-client|"
    r"x-ms-date|x-tapeline-.*|.*(request|correlation|trace)[-_]?id|.*idempotency-key"
)

BACKGROUND = (
    "POST */v1/traces/ingest",  # openai-agents
    "*api.smith.langchain.com/info",
    "POST *api.smith.langchain.com/runs",
    "POST *api.smith.langchain.com/runs/batch",
    "POST *api.smith.langchain.com/runs/multipart",
    "PATCH *api.smith.langchain.com/runs/*",
    "telemetry.crewai.com",
    "POST */api/public/ingestion",  # Langfuse
    "POST *.posthog.com/batch*",
    "POST *.sentry.io/api/*/envelope*",
    *(endpoint for profile in PROFILES for endpoint in profile.telemetry),
)

#: How a load balancer or an orchestrator asks a service whether it is up, and how Prometheus reads it.
HEALTH_PATH = lazily(
    r"(?i)(/api)?(/v\d+)?/(-/|_)?(health(z|y|[-_]?check)?(/\w+)?|(live|ready)z?|ping|metrics)/?"
)
HEALTH_AGENT = lazily(r"kube-probe/|ELB-HealthChecker/|GoogleHC/|Consul Health Check|Envoy/HC|Prometheus/")

#: Any API may have these paths, so they are background only where the headers are an OTLP exporter's.
OTLP = ("POST */v1/traces", "POST */v1/metrics", "POST */v1/logs")

#: Files that a library fetches only while its own cache is cold, and what keeps that cache warm.
CACHED_DOWNLOADS = {
    "GET */encodings/*.tiktoken": "set TIKTOKEN_CACHE_DIR to a folder that holds the file",
    "GET */gpt-2/encodings/*": "set TIKTOKEN_CACHE_DIR to a folder that holds the file",
    "GET */BerriAI/litellm/*/model_prices_and_context_window.json": "set LITELLM_LOCAL_MODEL_COST_MAP=True",
    "GET */pydantic/genai-prices/*": "switch off the price updates of genai-prices",
}

#: openai-agents begins its `prompt_cache_key` so.
AGENTS_CACHE_KEY = "agents-sdk:run:"
#: Top-level fields that AWS's SDKs fill with a fresh UUID, and the headers that show such an SDK.
AWS_TOKENS = ("clientRequestToken", "ClientRequestToken", "clientToken", "ClientToken")
AWS_HEADERS = ("amz-sdk-invocation-id", "x-amz-date")

#: W3C trace context, which MCP clients put in `_meta`.
TRACE_FIELDS = ("traceparent", "tracestate", "baggage")

#: The clock reads in a signed URL, in lower case, and the forms that they take.
SIGNING_TIMES = {
    **dict.fromkeys(("x-amz-date", "x-goog-date"), r"\d{8}T\d{6}Z"),
    "x-goog-expires": r"\d+",
    "expires": r"\d{10}",
    **dict.fromkeys(("se", "st"), r"\d{4}-\d\d-\d\d(T[\d:.]+Z)?"),
}

#: Values that are bound for the run wherever they stand, by the text that gives them away.
INVENTED_VALUES = {b"pyd_ai_": r"pyd_ai_[0-9a-f]{32}"}


class PresetRule(NamedTuple):
    """A built-in slot rule: the pattern of one kind of invented value, and its scope."""

    pattern: str
    scope: Scope


_CLOCK = r"\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?"
_DAY = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? +"
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"

PRESETS: dict[Preset, PresetRule] = {
    "uuid": PresetRule(
        r"(?i)(?<![0-9a-f])(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32})(?![0-9a-f])",
        "run",
    ),
    "timestamp": PresetRule(
        rf"\d{{4}}-\d\d-\d\d[T ]{_CLOCK}(?:Z|[+-]\d\d:?\d\d)?|\b\d{{8}}T\d{{6}}Z?"
        rf"|{_DAY}\d\d? {_MONTH} \d{{4}} {_CLOCK}|{_DAY}{_MONTH} +\d\d? {_CLOCK} \d{{4}}"
        r"|\b\d\d:\d\d:\d\d(?:\.\d+)?|(?<![\w.-])(?:1[5-9]|2[01])\d{8}(?:\d{3}|\d{6}|\d{9}|\.\d+)?(?![\w-])",
        "ignored",
    ),
    "date": PresetRule(
        rf"\b\d{{4}}-\d\d-\d\d\b|\b\d\d?/\d\d?/\d{{4}}\b"
        rf"|(?:{_DAY})?(?:{_MONTH} \d\d?,|\d\d? {_MONTH}) \d{{4}}\b",
        "ignored",
    ),
    "temp-path": PresetRule(
        r"(?<![\w.-])(?:(?:/[\w.-]+){1,12}/tmp(?:[a-z0-9_]{8}|\.\w{10})\b"
        r"|(?:/private)?(?:/var/folders/[\w+-]+/[\w+-]+/T|(?:/var)?/tmp)/"
        r"(?:pytest-of-[\w.-]+/pytest-\d+(?:/popen-gw\d+)?|[\w.-]*\w))",
        "run",
    ),
}
