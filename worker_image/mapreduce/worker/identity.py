"""Who a worker is, and how it proves that on a call."""

from dataclasses import dataclass, field
from functools import cached_property

from mapreduce.protocol.channels import TlsIdentity, request_metadata
from mapreduce.protocol.settings import WorkerSettings


@dataclass
class WorkerIdentity:
    settings: WorkerSettings
    node: str
    host: str
    secret: str = field(repr=False)

    @cached_property
    def tls(self) -> TlsIdentity | None:
        folder = self.settings.tls_folder
        return TlsIdentity.read(folder) if folder else None

    @property
    def metadata(self) -> tuple[tuple[str, str], ...]:
        return request_metadata(self.settings.job.uid, self.secret)
