"""The certificate authority under which the proxy answers as any host."""

import hashlib
import ipaddress
import secrets
import ssl
import tempfile
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple

from cachetools import TTLCache
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import CertificateIssuerPrivateKeyTypes
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from tapeline_store._files import write_file

_PEM = serialization.Encoding.PEM
_LEAF_DAYS = 360
_LOCAL_NAMES = ("localhost", "127.0.0.1", "::1")
#: Seconds after which a host gets a new certificate.
_RENEWAL = 30 * 86400


class Root(NamedTuple):
    """A certificate authority's private key and certificate chain."""

    key: CertificateIssuerPrivateKeyTypes
    #: The key's own certificate, and any that lead from it to what clients trust.
    chain: list[x509.Certificate]

    @classmethod
    def make(cls, seed: bytes = b"", days: int = _LEAF_DAYS, also_at: datetime | None = None) -> "Root":
        """A new root. Two roots made from the same secret `seed` vouch for each other's certificates."""
        digest = hashlib.sha512(seed or secrets.token_bytes(32)).digest()
        key = ec.derive_private_key(int.from_bytes(digest[:31]) + 1, ec.SECP256R1())
        name = _name(f"Tapeline {digest[-4:].hex()}")
        # Python 3.13 refuses a root that lacks any of these.
        certificate = (
            _builder(name, name, key, days, also_at)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(_usage(signs_certificates=True), critical=True)
            .sign(key, hashes.SHA256())
        )
        return cls(key, [certificate])

    @property
    def pem(self) -> bytes:
        return b"".join(certificate.public_bytes(_PEM) for certificate in self.chain)

    @property
    def intermediates(self) -> list[x509.Certificate]:
        return [one for one in self.chain if one.issuer != one.subject]


class Authority:
    """Issues and caches a certificate for each host that the proxy answers as."""

    def __init__(
        self, folder: Path, root: Root, other_roots: bytes = b"", also_at: datetime | None = None
    ) -> None:
        """`folder` is private, and never gets the root's key. `also_at` is what a shifted clock will say."""
        self._also_at = also_at
        self.root = root
        self.leaf_key = ec.generate_private_key(ec.SECP256R1())
        self.bundle = folder / "roots.pem"
        self._leaves: TTLCache[str, x509.Certificate] = TTLCache(1024, _RENEWAL)
        self._contexts: TTLCache[tuple[str, bool], ssl.SSLContext] = TTLCache(256, _RENEWAL)
        write_file(self.bundle, [root.pem, other_roots])

    def leaf(self, host: str) -> x509.Certificate:
        if (leaf := self._leaves.get(host)) is None:
            key, issuer = self.root.key, self.root.chain[0]
            known_as = issuer.extensions.get_extension_for_class(x509.SubjectKeyIdentifier).value
            leaf = self._leaves[host] = (
                self._for_server(host, issuer.subject, _name("Tapeline"))
                .add_extension(
                    x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(known_as), critical=False
                )
                .sign(key, hashes.SHA256())
            )
        return leaf

    def self_signed(self, host: str) -> x509.Certificate:
        """A certificate that nobody trusts. A client may quote its issuer, so that is always the same."""
        name = _name("Tapeline, for a server that is not trusted")
        return self._for_server(host, name, name).sign(self.leaf_key, hashes.SHA256())

    def context(self, host: str, *, is_trusted: bool = True) -> ssl.SSLContext:
        """The TLS context for a server that answers as `host`."""
        if (context := self._contexts.get((host, is_trusted))) is None:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.num_tickets = 0
            context.sni_callback = partial(self._choose, is_trusted)
            context.set_alpn_protocols(["http/1.1", "h2", "postgresql"])
            chain = [self.leaf(host), *self.root.intermediates] if is_trusted else [self.self_signed(host)]
            # The ssl module loads keys only from files.
            secret = secrets.token_bytes(16).hex().encode()
            sealed = serialization.BestAvailableEncryption(secret)
            with tempfile.NamedTemporaryFile(dir=self.bundle.parent, buffering=0) as file:
                key = self.leaf_key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, sealed)
                file.write(b"".join(one.public_bytes(_PEM) for one in chain) + key)
                context.load_cert_chain(file.name, password=secret)
            self._contexts[host, is_trusted] = context
        return context

    def _choose(
        self, is_trusted: bool, connection: ssl.SSLObject | ssl.SSLSocket, name: str | None, _: object
    ) -> None:
        if name:
            connection.context = self.context(name, is_trusted=is_trusted)

    def _for_server(self, host: str, issuer: x509.Name, subject: x509.Name) -> x509.CertificateBuilder:
        # Some clients, such as ioredis, do not say by which of these they have connected.
        names = dict.fromkeys([host, *_LOCAL_NAMES]) if host in _LOCAL_NAMES else [host]
        return (
            _builder(issuer, subject, self.leaf_key, _LEAF_DAYS, self._also_at)
            .add_extension(x509.SubjectAlternativeName(map(_alternative_name, names)), critical=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .add_extension(_usage(signs_certificates=False), critical=True)
        )


def _builder(
    issuer: x509.Name,
    subject: x509.Name,
    key: ec.EllipticCurvePrivateKey,
    days: int,
    also_at: datetime | None,
) -> x509.CertificateBuilder:
    moments = list(filter(None, [datetime.now(UTC), also_at]))
    return x509.CertificateBuilder(
        issuer_name=issuer,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=min(moments) - timedelta(days=2),
        not_valid_after=max(moments) + timedelta(days=days),
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host.removesuffix(".").encode("idna").decode())


def _usage(*, signs_certificates: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=True,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=signs_certificates,
        crl_sign=signs_certificates,
        encipher_only=False,
        decipher_only=False,
    )
