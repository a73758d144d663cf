"""The installation's certificate authority, which gives the master and each job an identity.

A job's secret is derived from the CA's key, so the operator never has to read a job's Secret, and
has no right to.
"""

import base64
import hashlib
import hmac
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from mapreduce.protocol.channels import TlsIdentity, job_tls_name
from mapreduce_operator.api.labels import JOB_UID_LABEL
from mapreduce_operator.kube.apiserver.async_client import AsyncClient
from mapreduce_operator.kube.apiserver.client import ApiError
from mapreduce_operator.kube.apiserver.objects import SECRETS, Json, owned_by

IDENTITY_PREFIX = "mapreduce-identity-"
SECRET_KEY = "secret"
_LIFETIME = timedelta(days=20 * 365)
_CLOCK_SKEW = timedelta(hours=1)
_ISSUER = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "mapreduce-operator CA")])


@dataclass(frozen=True)
class Authority:
    certificate: bytes
    key: bytes

    @classmethod
    def generate(cls) -> "Authority":
        key = ec.generate_private_key(ec.SECP256R1())
        builder = _certificate(_ISSUER, key).add_extension(
            x509.BasicConstraints(ca=True, path_length=0), critical=True
        )
        return cls(*_to_pem(builder.sign(key, hashes.SHA256()), key))

    @classmethod
    async def load(cls, client: AsyncClient, namespace: str, name: str) -> "Authority":
        """From the chart's Secret, which the first leader fills."""
        secret = await client.get(SECRETS, namespace, name)
        if secret is None:
            raise ApiError(404, f"the Secret {name} is gone; `helm upgrade` makes it")
        if not secret.get("data"):
            made = cls.generate()
            data = _encoded({"ca.crt": made.certificate, "ca.key": made.key})
            secret = await client.replace(SECRETS, secret | {"data": data})
        return cls(*(base64.b64decode(secret["data"][key]) for key in ("ca.crt", "ca.key")))

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.certificate).hexdigest()[:8]

    def issue(self, dns_name: str) -> TlsIdentity:
        signer = serialization.load_pem_private_key(self.key, password=None)
        assert isinstance(signer, ec.EllipticCurvePrivateKey)
        key = ec.generate_private_key(ec.SECP256R1())
        uses = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
        builder = (
            _certificate(x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, dns_name)]), key)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(x509.SubjectAlternativeName([x509.DNSName(dns_name)]), critical=False)
            .add_extension(x509.ExtendedKeyUsage(uses), critical=False)
        )
        return TlsIdentity(self.certificate, *_to_pem(builder.sign(signer, hashes.SHA256()), key))

    def job_secret(self, uid: str) -> str:
        return hmac.new(self.key, uid.encode(), "sha256").hexdigest()

    def identity_name(self, uid: str) -> str:
        # With a new CA, a job gets a new Secret instead of keeping one that no longer works.
        return f"{IDENTITY_PREFIX}{uid}-{self.digest}"

    def identity_of(self, job: Json) -> Json:
        """The Secret that the job's workers mount."""
        uid = job["metadata"]["uid"]
        identity = self.issue(job_tls_name(uid))
        files = {"ca.crt": identity.ca, "tls.crt": identity.certificate, "tls.key": identity.key}
        return {
            "metadata": {
                "name": self.identity_name(uid),
                "namespace": job["metadata"]["namespace"],
                "labels": {JOB_UID_LABEL: uid},
                "ownerReferences": owned_by(job),
            },
            "immutable": True,
            "data": _encoded(files | {SECRET_KEY: self.job_secret(uid).encode()}),
        }


def _certificate(subject: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return x509.CertificateBuilder(
        issuer_name=_ISSUER,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - _CLOCK_SKEW,
        not_valid_after=now + _LIFETIME,
    )


def _to_pem(certificate: x509.Certificate, key: ec.EllipticCurvePrivateKey) -> tuple[bytes, bytes]:
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return certificate.public_bytes(pem), private


def _encoded(files: dict[str, bytes]) -> dict[str, str]:
    return {name: base64.b64encode(content).decode() for name, content in files.items()}
