"""Made-up values in the form of masked ones, for a replayed program that decodes what it is served.

The tape says only which form a credential had. The value is made when it is served, and is taken for that
placeholder when the program sends it back.
"""

import base64
import re
from functools import cache

from .._patterns import lazily
from .tokens import CREDENTIAL, FORM_SUFFIX

WITH_A_FORM = lazily(rf"({CREDENTIAL}-(\d{{1,9}})){FORM_SUFFIX}")

_HEX = lazily(r"(?:[0-9a-f]{2}){8,4096}|(?:[0-9A-F]{2}){8,4096}")
_UUID = lazily(r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
#: Padding or a slash shows base64. A long run of letters and digits may be that too.
_BASE64 = lazily(r"[\w+/-]{14,8000}={1,2}|(?=.*[+/]|.{32})[A-Za-z\d+/]{16,8000}", re.ASCII)
#: What each kind of private key has near the start of its base64.
_KEY_MARKS = {
    "openssh": "b3BlbnNzaC1rZXktdjE",
    "pkcs8": "BgkqhkiG9w0BAQEF",
    "p256": "ByqGSM49",
    "ed25519": "AwBQYDK2Vw",
    "sec1": "CAQEE",
    "pkcs1": "IBAAK",
}


def suffix(kind: str, value: str) -> str:
    if kind == "private key":
        return next((f"-as-{form}" for form, mark in _KEY_MARKS.items() if mark in value[:40]), "")
    if _UUID.fullmatch(value):
        return "-as-uuid"
    if _HEX.fullmatch(value):
        return f"-as-hex-{len(value) // 2}"
    if _BASE64.fullmatch(value) and len(value) % 4 == 0:
        return f"-as-base64-{len(value.rstrip('=')) * 3 // 4}"
    return ""


def stand_in(placeholder: re.Match[str]) -> str:
    """For a match of WITH_A_FORM. It has as many bytes as the real value had."""
    number, (form, _, size) = int(placeholder[2]), placeholder[0].partition("-as-")[2].partition("-")
    if form == "uuid":
        return f"7a9e11ed-0000-4000-8000-{number:012}"
    if not size:
        return _private_key(form, number)
    data = (b"%d:%b" % (number, CREDENTIAL.encode())).ljust(int(size), b".")[: max(int(size), 8)]
    return data.hex() if form == "hex" else base64.b64encode(data).decode()


@cache
def _private_key(form: str, _number: int) -> str:
    from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    key: rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey | ed25519.Ed25519PrivateKey
    if form == "openssh":
        text = ed25519.Ed25519PrivateKey.generate().private_bytes(
            Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()
        )
        return "".join(text.decode().splitlines()[1:-1])
    if form in ("pkcs1", "pkcs8"):
        key = rsa.generate_private_key(65537, 2048)
    elif form == "ed25519":
        key = ed25519.Ed25519PrivateKey.generate()
    else:
        key = ec.generate_private_key(ec.SECP256R1())
    wrapping = PrivateFormat.TraditionalOpenSSL if form in ("pkcs1", "sec1") else PrivateFormat.PKCS8
    return base64.b64encode(key.private_bytes(Encoding.DER, wrapping, NoEncryption())).decode()
