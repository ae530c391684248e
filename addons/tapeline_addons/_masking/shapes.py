"""Secrets that their form, or the word before them, gives away. A new one is a line here."""

import re
from collections.abc import Iterator
from functools import partial

from .._text.rules import Detector, Span, matches

# A thinking signature is base64 with - and _ in it, so a key must begin a word of that alphabet. It may also
# follow a terminal's colour code, or protobuf's tag and length.
_MAY_PRECEDE = re.compile(r"(?:\A|[^\w-]|[\x00-\x1f].|\[[\d;]*[mK])\Z", re.ASCII)
_PASTED = r"[\w.~+/=-]"

#: By kind: how each begins, and the pattern for the rest.
_PREFIXED: dict[str, list[tuple[tuple[str, ...], str]]] = {
    "provider key": [
        (
            ("sk-",),
            r"(?:(?:proj|ant|svcacct|admin|or|lf)-[\w-]{20,}|[A-Za-z\d]{20,}[\w-]*"
            r"|(?=[\w-]*\d)(?:\w+-){1,2}[A-Za-z\d]{20,}[\w-]*)",
        ),
        (("AIza",), r"[\w-]{35}"),
        (("gsk_", "xai-", "pplx-", "hf_", "r8_", "csk-", "ek_", "fw_"), r"(?=\w*[A-Z\d])[A-Za-z\d]{24,}"),
        (("tvly-", "nvapi-", "lsv2_", "pcsk_", "pylf_"), r"(?=[\w-]*[A-Z\d])[\w-]{24,}"),
    ],
    "cloud key": [
        (("AKIA", "ASIA"), r"[A-Z\d]{16}(?![+/])"),
        (("ABSK", "bedrock-api-key-"), r"(?:QmVkcm9ja0FQSUtleS|YmVkcm9jay5hbWF6b25hd3MuY29t)[A-Za-z\d+/]+=*"),
        (("ya29.", "GOCSPX-"), r"[\w.-]{19,}[\w-]"),
        (("dop_v1_", "dapi"), r"[a-f\d]{32,}"),
    ],
    "token": [
        (("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "npm_"), r"[A-Za-z\d]{36,}"),
        (("github_pat_", "glpat-", "pypi-AgE", "hvs.", "lin_api_", "ntn_", "shpat_"), r"[\w-]{20,}"),
        (("xoxb-", "xoxp-", "xoxa-", "xoxs-", "xoxr-", "xapp-"), r"\d[\w-]{15,}"),
        (("sk_live_", "sk_test_", "rk_live_", "rk_test_", "whsec_"), r"[A-Za-z\d]{16,}"),
        (("SG.",), r"[\w-]{22}\.[\w-]{43}"),
        (("eyJ",), r"[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*"),
    ],
}

#: The kind, its signs, and a pattern whose last group is the secret.
_IN_CONTEXT = [
    (
        "private key",
        ("PRIVATE KEY",),
        r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----\s*+((?:[A-Za-z\d+/=]{16}|Proc-Type:|Version:)"
        r"(?:(?:[\w\s+/=:,.]|-(?!-))*[\w+/=](?=\s*-----END)|[A-Za-z\d+/=\r\n]*[A-Za-z\d+/=]|))",
    ),
    (
        "cloud key",
        (
            "SecretAccessKey",
            "SessionToken",
            "ccess_key",
            "ession_token",
            "ACCESS_KEY",
            "SESSION_TOKEN",
            "AccountKey",
        ),
        rf"(?i)(?:secret_?access_?key|session_?token|accountkey)[\"']?\s*[=:>]\s*[\"']?({_PASTED}{{32,}})",
    ),
    ("token", ("earer",), rf"\b[Bb]earer ((?={_PASTED}*\d){_PASTED}{{19,}}[\w=])"),
    ("token", ("Basic",), r"(?i)authorization[\"']?\s*[:=]\s*[\"']?Basic ([A-Za-z\d+/]{8,}=*)"),
    ("token", ("hooks.slack.com",), r"hooks\.slack\.com/services/T\w+/B\w+/(\w{20,})"),
    ("token", ("api.telegram.org",), r"api\.telegram\.org/(?:file/)?bot(\d+:[\w-]{30,})"),
    ("password", ("@",), r"://[^\s/:@\"'<>]*:([^\s/\"'<>{$][^\s/\"'<>]*)@(?=[\w\[])"),
]


def _prefixed(prefix: str, rest: str, text: str) -> Iterator[Span]:
    """Each prefix turns up by chance in an image, where searching by pattern would take seconds."""
    at = text.find(prefix)
    while at >= 0:
        begins = _MAY_PRECEDE.search(text, max(at - 16, 0), at)
        if begins and (found := re.compile(rf"{rest}(?![\w-])", re.ASCII).match(text, at + len(prefix))):
            yield at, found.end()
            at = found.end()
        at = text.find(prefix, at + 1)


SHAPES = [
    *(
        Detector(kind, (prefix,), partial(_prefixed, prefix, rest), in_binary=True)
        for kind, rows in _PREFIXED.items()
        for prefixes, rest in rows
        for prefix in prefixes
    ),
    *(Detector(kind, signs, matches(pattern), kind != "password") for kind, signs, pattern in _IN_CONTEXT),
]
