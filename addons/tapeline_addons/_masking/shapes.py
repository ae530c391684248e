"""Keys and tokens that their issuer's own format gives away. A new one is a line in the table."""

import re
from collections.abc import Iterator
from functools import cache

from .._patterns import lazily
from .._text.rules import Detector, Hit

#: A capital straight after a small letter or a digit. Random text has one early on, and a slug has none.
_MIXED = r"(?=[\w-]{0,62}[a-z\d][A-Z])"
_UUID = r"[a-f\d]{8}(?:-[a-f\d]{4}){3}-[a-f\d]{12}"

#: By kind: how each begins, and the pattern for the rest. Prefixes, alphabets and lengths are facts from the
#: rule sets of gitleaks and Kingfisher and, for the newest issuers, from other public projects' scanners.
#: The patterns are our own. Public ids, publishable keys and keys with no prefix of their own are left out.
FORMATS: dict[str, list[tuple[tuple[str, ...], str]]] = {
    "provider key": [
        (("sk-proj-", "sk-ant-", "sk-svcacct-", "sk-admin-", "sk-or-", "sk-lf-"), r"[\w-]{20,}"),
        (("sk-",), r"(?:[A-Za-z\d]{20,}[\w-]*|(?=[\w-]*\d)(?:\w+-){1,2}[A-Za-z\d]{20,}[\w-]*)"),
        (("AIza",), r"[\w-]{35}"),
        (("AQ.",), r"(?=[\w-]*\d)[\w-]{40,}"),
        (("gsk_", "xai-", "pplx-", "hf_", "r8_", "csk-", "ek_", "fw_"), r"(?=\w*[A-Z\d])[A-Za-z\d]{24,}"),
        (("tvly-", "nvapi-", "lsv2_", "pcsk_", "pylf_"), r"(?=[\w-]*[A-Z\d])[\w-]{24,}"),
        (("tgp_v1_", "jina_"), _MIXED + r"[\w-]{40,}"),  # Together, Jina
        (("api_org_",), _MIXED + r"[A-Za-z]{34}"),  # Hugging Face
        (("pa-", "al-"), _MIXED + r"(?=[\w-]{0,41}[A-Z][A-Z\d])[\w-]{43}(?!-)"),  # Voyage
        (("sk_",), r"[a-f\d]{48}"),  # ElevenLabs
        (("fc-",), r"[a-f\d]{32}(?!-)"),  # Firecrawl
        (("e2b_", "sk_e2b_"), r"[a-f\d]{32,}"),
    ],
    "cloud key": [
        (("AKIA", "ASIA"), r"[A-Z\d]{16}(?![+/])"),
        (("ABSK", "bedrock-api-key-"), r"(?:QmVkcm9ja0FQSUtleS|YmVkcm9jay5hbWF6b25hd3MuY29t)[A-Za-z\d+/]+=*"),
        (("ya29.", "GOCSPX-"), r"[\w.-]{19,}[\w-]"),
        (("dop_v1_", "doo_v1_", "dor_v1_", "dapi"), r"[a-f\d]{32,}"),
        (("sbp_", "pul-"), r"[a-f\d]{40}"),  # Supabase, Pulumi
        (("sb_secret_", "dckr_pat_", "dckr_oat_"), _MIXED + r"[\w-]{27,}"),  # Supabase, Docker
        (("napi_",), r"(?=[a-z]{0,63}\d)[a-z\d]{64}"),  # Neon
        (("vcp_", "vci_", "vca_", "vcr_", "vck_"), _MIXED + r"[\w-]{56}"),  # Vercel
        (("nfp_", "pnu_"), _MIXED + r"[A-Za-z\d]{36,}"),  # Netlify, Prefect
        # Fly, Scalingo, Heroku, OpenShift
        (("fo1_", "tk-us-", "HRKU-AA", "sha256~"), _MIXED + r"[\w-]{43,}"),
        (("fm1a_", "fm1r_", "fm2_"), r"[A-Za-z\d+/]{100,}=*"),  # Fly
        (("pscale_tkn_", "pscale_oauth_", "pscale_pw_"), _MIXED + r"[\w.=-]{31,}[\w=-]"),  # PlanetScale
        (("tskey-",), r"[a-z]{3,12}-[A-Za-z\d]{6,24}-" + _MIXED + r"[A-Za-z\d]{20,}"),  # Tailscale
        (("v1.0-",), r"[a-f\d]{24}-[a-f\d]{146}"),  # Cloudflare
        (("dnkey-",), r"[A-Za-z\d]{26}-[A-Za-z\d]{52}"),  # Defined Networking
    ],
    "token": [
        (("ghs_",), r"\d+_eyJ[\w-]+\.[\w-]+\.[\w-]+"),
        (("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "npm_"), r"[A-Za-z\d]{36,}"),
        (("github_pat_", "glpat-", "pypi-AgE", "hvs.", "lin_api_", "ntn_", "shpat_"), r"[\w-]{20,}"),
        (("xoxb-", "xoxp-", "xoxa-", "xoxs-", "xoxr-", "xapp-"), r"\d[\w-]{15,}"),
        (("xoxe-", "xoxo-", "xoxe.xoxb-", "xoxe.xoxp-"), r"\d+-(?=[\w-]{0,63}[A-Za-z\d]{20})[\w-]{30,}"),
        (("sk_live_", "sk_test_", "rk_live_", "rk_test_", "whsec_"), r"(?![a-z]+\b)[A-Za-z\d]{16,}"),
        (("SG.",), r"[\w-]{22}\.[\w-]{43}"),
        (("eyJ",), r"[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*"),
        (("sk_prod_", "rk_prod_"), _MIXED + r"[A-Za-z\d]{24,}"),  # Stripe
        # GitLab
        (("gldt-", "glft-", "glrt-", "glcbt-", "glimt-"), _MIXED + r"[\w-]{20,}"),
        (("glffct-", "glsoat-", "glagent-", "GR1348941"), _MIXED + r"[\w-]{20,}"),
        (("glptt-", "gloas-"), rf"(?:[a-f\d]{{40,}}|{_MIXED}[\w-]{{64}})"),
        (("shpca_", "shppa_", "shpss_"), r"[A-Fa-f\d]{32}"),  # Shopify
        (("squ_", "sqp_", "sqa_", "shippo_live_", "shippo_test_"), r"[A-Fa-f\d]{40}"),  # Sonar, Shippo
        (("sgp_",), r"(?:local_|[A-Fa-f\d]{16}_)?[A-Fa-f\d]{40}"),  # Sourcegraph
        (("rubygems_", "sntryu_", "CLOJARS_"), r"[a-f\d]{48,}"),
        (("sntrys_",), r"eyJ[A-Za-z\d+/]{30,500}=*_[A-Za-z\d+/]{43}"),  # Sentry
        (("ops_eyJ", "glc_eyJ", "eyJrIjoi"), r"[A-Za-z\d+/]{60,}=*"),  # 1Password, Grafana
        (("glsa_",), r"[A-Za-z\d]{32}_[A-Fa-f\d]{8}"),  # Grafana
        (("A3-",), r"[A-Z\d]{6}-[A-Z\d]{6}-?[A-Z\d]{5}(?:-[A-Z\d]{5}){3}"),  # 1Password
        (("AGE-SECRET-KEY-1",), r"[A-Z\d]{58}"),
        (("hvb.", "ATATT3"), r"[\w-]{130,}(?:=[A-F\d]{8})?"),  # Vault, Atlassian
        (("dp.pt.", "p8e-"), _MIXED + r"[A-Za-z\d]{32,}"),  # Doppler, Adobe
        (("ico-",), _MIXED + r"(?=[A-Za-z\d]{0,30}[A-Z][A-Z\d]|[A-Za-z]{0,31}\d)[A-Za-z\d]{32}"),  # Infracost
        # Artifactory and EasyPost. These prefixes could be base64, so the length is exact.
        (("AKCp",), r"[A-Za-z\d]{69}(?![+/=-])"),
        (("cmVmdGtu",), r"[A-Za-z\d]{56}(?![+/=-])"),
        (("EZAK", "EZTK"), r"[A-Za-z\d]{54}(?![+/=-])"),
        (("duffel_live_", "duffel_test_", "fio-u-"), _MIXED + r"[\w-]{43,}"),  # Duffel, Frame.io
        (("sq0atp-",), _MIXED + r"[\w-]{22,}"),  # Square
        (("tfp_",), _MIXED + r"[\w-]{59}"),  # Typeform
        (("rdme_",), r"[a-z\d]{70}"),  # ReadMe
        (("NRAK-",), r"[A-Z\d]{27}"),  # New Relic
        (("PMAK-",), r"[a-f\d]{24}-[a-f\d]{34}"),  # Postman
        (("dt0c01.",), r"[A-Za-z\d]{24}\.[A-Za-z\d]{64}"),  # Dynatrace
        (("xkeysib-",), r"[a-f\d]{64}-[A-Za-z\d]{16}"),  # Brevo
        (("FLWSECK_TEST-",), r"[a-f\d]{32}-X"),  # Flutterwave
        (("pat.", "sat."), r"[\w-]{22}\.[A-Za-z\d]{24}\.[A-Za-z\d]{20}"),  # Harness
        (("access-sandbox-", "access-development-", "access-production-"), _UUID),  # Plaid
        # Where the pattern has a group, that is the secret.
        (("hooks.slack.com/services/",), r"T\w+/B\w+/(\w{20,})"),
        (("api.telegram.org/",), r"(?:file/)?bot(\d+:[\w-]{30,})"),
        (("hooks.slack.com/workflows/", "hooks.slack.com/triggers/"), r"(?:[A-Z\d]+/){2,3}(\w{20,})"),
        (("discord.com/api/webhooks/", "discordapp.com/api/webhooks/"), r"\d{17,20}/([\w-]{60,})"),
        (
            (".webhook.office.com/webhookb2/",),
            rf"{_UUID}@{_UUID}/IncomingWebhook/([a-f\d]{{32}}/{_UUID}(?:/[\w-]{{20,}})?)",
        ),
    ],
}

#: A shorter prefix turns up by chance, in a thinking signature or an image, so it must begin a word.
_SHORTEST_ANYWHERE = 7
#: It may also follow a diff's minus, Markdown's underscore, a terminal's colour code, or protobuf's tag and
#: length.
_MAY_PRECEDE = lazily(rb"(?:(?:\A|[^\w-])(?:\d+:?)?[_-]*(?<!\d)|[\x00-\x1f].|\[[\d;]*[mK])\Z", re.DOTALL)
_ROWS = [
    (prefix.encode(), kind, rest)
    for kind, rows in FORMATS.items()
    for names, rest in rows
    for prefix in names
]
_BY_START = {start: [row for row in _ROWS if row[0][:2] == start] for start in {row[0][:2] for row in _ROWS}}


def _look(text: bytes, at: int) -> Iterator[Hit]:
    for prefix, kind, rest in _BY_START.get(text[at : at + 2], ()):
        if not text.startswith(prefix, at):
            continue
        begins = len(prefix) >= _SHORTEST_ANYWHERE or _MAY_PRECEDE.search(text, max(at - 16, 0), at)
        if begins and (found := _compiled(rest).match(text, at + len(prefix))):
            yield Hit(*found.span(1), kind) if found.lastindex else Hit(at, found.end(), kind)
            return


@cache
def _compiled(rest: str) -> re.Pattern[bytes]:
    # Only a format of fixed length could stop inside a longer word.
    return re.compile(rf"{rest}(?!_?[A-Za-z\d])".encode())


SHAPES = Detector(b"(?:%b)[!-~]{8}" % b"|".join(re.escape(row[0]) for row in _ROWS), _look, in_binary=True)
