"""Secrets that their form, or the word before them, gives away. A new one is a line here."""

from .._text.rules import Detector, matches

# A thinking signature is base64 with - and _ in it, so a key must begin a word of that alphabet.
# In protobuf it follows a tag and a length, and the length may be any byte.
_START, _END = r"(?:(?<![\w-])|(?<=[\x00-\x1f].))", r"(?![\w-])"
_PASTED = r"[\w.~+/=-]"

#: By kind: how each begins, and the pattern for the rest.
_PREFIXED: dict[str, list[tuple[tuple[str, ...], str]]] = {
    "provider key": [
        (
            ("sk-",),
            r"(?=[\w-]*[A-Z\d])(?:(?:proj|ant|svcacct|admin|or|lf)-[\w-]{20,}|(?:[\w]+-){0,2}[A-Za-z\d]{20,}[\w-]*)",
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
    ("password", ("@",), r"://[^\s/:@\"'<>]*:([^\s/\"'<>{}$]+)@(?=[\w\[])"),
]

SHAPES = [
    *(
        Detector(
            kind, (prefix,), matches(rf"{_START}{prefix.replace('.', '[.]')}{rest}{_END}"), in_binary=True
        )
        for kind, rows in _PREFIXED.items()
        for prefixes, rest in rows
        for prefix in prefixes
    ),
    *(Detector(kind, signs, matches(pattern), kind != "password") for kind, signs, pattern in _IN_CONTEXT),
]
