"""Certificates for a fake: self-signed, or from a private authority."""

import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def certify(path, address, days=1):
    """Saves a key and certificate at `path`, which a client trusts if SSL_CERT_FILE names it."""
    own = x509.Name.from_rfc4514_string("CN=fake"), ec.generate_private_key(ec.SECP256R1())
    path.write_bytes(_certificate(own, own, days, _names(address)) + _secret(own[1]))
    return path


def server_context(path, address):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certify(path, address))
    return context


def issue(folder, address="127.0.0.1", days=1):
    """Saves a new authority as `ca.pem`, and a key and certificate from it as `server.pem`. Returns both."""
    ca_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    ca_name, name = map(x509.Name.from_rfc4514_string, ("CN=fake authority", "CN=fake"))
    signs_certificates = x509.KeyUsage(*[False] * 5, True, *[False] * 3)
    authority = _certificate(
        (ca_name, ca_key), (ca_name, ca_key), 1, x509.BasicConstraints(True, None), signs_certificates
    )
    folder.mkdir(exist_ok=True)
    (folder / "ca.pem").write_bytes(authority)
    certificate = _certificate((ca_name, ca_key), (name, key), days, _names(address))
    (folder / "server.pem").write_bytes(certificate + _secret(key))
    return folder / "ca.pem", folder / "server.pem"


def _certificate(issuer, subject, days, *extensions):
    (issuer_name, issuer_key), (name, key), now = issuer, subject, datetime.now(UTC)
    builder = x509.CertificateBuilder(
        issuer_name,
        name,
        key.public_key(),
        x509.random_serial_number(),
        now - timedelta(90),
        now + timedelta(days),
    )
    identifiers = (
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key.public_key()),
    )
    for extension in (*identifiers, *extensions):
        builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
    return builder.sign(issuer_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def _names(address):
    return x509.SubjectAlternativeName([x509.IPAddress(ip_address(address))])


def _secret(key):
    pem, pkcs8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return key.private_bytes(pem, pkcs8, serialization.NoEncryption())
