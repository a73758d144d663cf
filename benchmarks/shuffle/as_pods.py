"""Runs a manifest here, with `linked` segments or, as between pods, with `sent` ones over TLS.

Takes that word, the manifest, and a file for the bytes that crossed the network and were shuffled.
"""

import json
import sys
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil

import mapreduce_operator as mr
from mapreduce.protocol.channels import MASTER_TLS_NAME, job_tls_name
from mapreduce.protocol.settings import WorkerSettings
from mapreduce_operator.kube.certificates import Authority
from mapreduce_operator.service.grpc_server import MasterServer


def main(way: str, manifest: str, record: str) -> None:
    authority = Authority.generate()

    def settings(**fields: Any) -> WorkerSettings:
        identity = authority.issue(job_tls_name(fields["job"].uid))
        (folder := Path(fields["worker"]).absolute()).mkdir()
        files = {"ca.crt": identity.ca, "tls.crt": identity.certificate, "tls.key": identity.key}
        for name, content in files.items():
            (folder / name).write_bytes(content)
        return WorkerSettings(
            **fields | {"shares_disk": way == "linked", "tls_folder": str(folder)}
        )

    def server(tls: None) -> MasterServer:
        return MasterServer(authority.issue(MASTER_TLS_NAME))

    with (
        patch("mapreduce_operator.local.local_platform.WorkerSettings", settings),
        patch("mapreduce_operator.local.run.MasterServer", server),
    ):
        shuffled = mr.run(manifest, workers=2).steps[0].statistics.shuffled_bytes
    Path(record).write_text(json.dumps([psutil.net_io_counters().bytes_sent, shuffled]))


if __name__ == "__main__":
    main(*sys.argv[1:])
