"""Java reads none of the variables for a proxy or for roots. It is given properties and a trust store."""

import os
import re
import warnings
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.primitives.serialization import NoEncryption, pkcs12

_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----")


def trust_store(pem: bytes) -> bytes:
    """The same roots as PKCS#12, with no password."""
    entries = []
    with warnings.catch_warnings(action="ignore"):  # some public roots have a serial number of 0
        for number, block in enumerate(dict.fromkeys(_CERTIFICATE.findall(pem))):
            with suppress(ValueError, x509.InvalidVersion):
                root = x509.load_pem_x509_certificate(block)
                entries.append(pkcs12.PKCS12Certificate(root, b"%d" % number))
        return pkcs12.serialize_java_truststore(entries, NoEncryption())


def tool_options(store: Path, proxy_url: str) -> str:
    """JAVA_TOOL_OPTIONS: the user's own, and then ours, since the last value of a property counts."""
    properties: dict[str, object] = {
        "javax.net.ssl.trustStore": store,
        "javax.net.ssl.trustStoreType": "PKCS12",
        "javax.net.ssl.trustStorePassword": "",
    }
    if proxy_url:
        proxy = urlsplit(proxy_url)
        for scheme in ("http", "https"):
            properties |= {f"{scheme}.proxyHost": proxy.hostname, f"{scheme}.proxyPort": proxy.port}
        # Unless this is set, if only to nothing, Java goes around the proxy for loopback.
        properties["http.nonProxyHosts"] = ""
    ours = " ".join(_quoted(f"-D{name}={value}") for name, value in properties.items())
    own = os.environ.get("JAVA_TOOL_OPTIONS", "").replace(ours, "")  # as in a shell that has had `env`
    return f"{own.strip()} {ours}".lstrip()


def _quoted(option: str) -> str:
    """The JVM knows quotes, and no escapes."""
    quote = "'" if '"' in option else '"'
    return f"{quote}{option}{quote}" if re.search(r"""[\s'"]""", option) else option
