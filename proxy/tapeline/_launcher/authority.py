"""A certificate authority that lasts for one run. Its key is never written down."""

import hashlib
import ipaddress
import secrets
import ssl
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

from cachetools import LRUCache
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from tapeline_store._errors import TapelineError
from tapeline_store._files import write_file

_PEM = serialization.Encoding.PEM


class Authority:
    def __init__(self, other_roots: bytes = b"", seed: bytes = b"") -> None:
        """Two that have the same secret `seed` vouch for each other's certificates."""
        digest = hashlib.sha512(seed or secrets.token_bytes(32)).digest()
        self._key = ec.derive_private_key(int.from_bytes(digest[:31]) + 1, ec.SECP256R1())
        self.leaf_key = ec.generate_private_key(ec.SECP256R1())
        self._name = _name(f"Tapeline {digest[-4:].hex()}")
        self._leaves: LRUCache[str, x509.Certificate] = LRUCache(1024)
        self._contexts: LRUCache[str, ssl.SSLContext] = LRUCache(256)
        # Python 3.13 refuses a root that lacks any of these.
        root = (
            self._builder(self._name, self._key)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(_usage(signs_certificates=True), critical=True)
            .sign(self._key, hashes.SHA256())
        )
        try:
            self._folder = tempfile.TemporaryDirectory(prefix="tapeline-", ignore_cleanup_errors=True)
        except OSError as error:
            raise TapelineError(f"cannot create a temporary folder: {error.strerror}") from None
        self.bundle = Path(self._folder.name, "roots.pem")
        write_file(self.bundle, [root.public_bytes(_PEM), other_roots])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._folder.cleanup()

    def leaf(self, host: str) -> x509.Certificate:
        if host not in self._leaves:
            issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
            self._leaves[host] = (
                self._builder(_name("Tapeline"), self.leaf_key)
                .add_extension(x509.SubjectAlternativeName([_alternative_name(host)]), critical=False)
                .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
                .add_extension(_usage(signs_certificates=False), critical=True)
                .add_extension(issuer, critical=False)
                .sign(self._key, hashes.SHA256())
            )
        return self._leaves[host]

    def context(self, host: str) -> ssl.SSLContext:
        """For a server that answers as `host`."""
        if host not in self._contexts:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.num_tickets = 0
            context.sni_callback = self._choose
            context.set_alpn_protocols(["http/1.1", "h2"])
            # The ssl module loads keys only from files.
            secret = secrets.token_bytes(16).hex().encode()
            sealed = serialization.BestAvailableEncryption(secret)
            with tempfile.NamedTemporaryFile(dir=self._folder.name, buffering=0) as file:
                key = self.leaf_key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, sealed)
                file.write(self.leaf(host).public_bytes(_PEM) + key)
                context.load_cert_chain(file.name, password=secret)
            self._contexts[host] = context
        return self._contexts[host]

    def _choose(self, connection: ssl.SSLObject | ssl.SSLSocket, name: str | None, _: object) -> None:
        if name:
            connection.context = self.context(name)

    def _builder(self, subject: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
        now = datetime.now(UTC)
        return x509.CertificateBuilder(
            issuer_name=self._name,
            subject_name=subject,
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(days=2),
            not_valid_after=now + timedelta(days=360),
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
