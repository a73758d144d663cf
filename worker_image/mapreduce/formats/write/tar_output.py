"""`tar` output: each pair is a WebDataset sample, with one member for each field of its value."""

import re
import tarfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO

from mapreduce.errors import JobError
from mapreduce.formats.compression import compressing
from mapreduce.formats.write.files_output import path_flaw
from mapreduce.formats.write.format import AddChunk, OutputFormat
from mapreduce.formats.write.jsonl_output import to_json
from mapreduce.formats.write.pairs_as_rows import brief

TarMember = tuple[str, bytes]


def _sample(key: Any, value: Any) -> TarMember:
    name = str(key) if type(key) is int else key
    flaw = path_flaw(name)
    if not flaw and not re.fullmatch("[^.]+", name.rpartition("/")[2]):
        flaw = "it must end in a name with no dot, since the extension starts at the first"
    if flaw:
        raise JobError(f"the key {brief(key)} cannot name a tar sample: {flaw}")
    fields = value.items() if isinstance(value, dict) else ()
    members = [_member(name, extension, item) for extension, item in fields if item is not None]
    if not members:
        raise JobError(f"tar needs a dict such as {{'jpg': data}} as the value, not {brief(value)}")
    return name, b"".join(members)


def _member(name: str, extension: Any, item: Any) -> bytes:
    if not isinstance(extension, str) or "/" in extension or "\0" in extension:
        raise JobError(f"the field {brief(extension)} cannot be the extension of a tar member")
    if not isinstance(item, bytes):
        item = item.encode() if isinstance(item, str) else to_json(item)
    member = tarfile.TarInfo(f"{name}.{extension}" if extension else name)
    member.size = len(item)
    padding = bytes(-len(item) % tarfile.BLOCKSIZE)
    return b"".join([member.tobuf(tarfile.PAX_FORMAT, "utf-8"), item, padding])


class TarFormat(OutputFormat):
    def encode(self, keys: Sequence[Any], values: Sequence[Any]) -> list[TarMember]:
        return list(map(_sample, keys, values))

    @contextmanager
    def open(self, file: BinaryIO, schema: bytes = b"") -> Iterator[AddChunk]:
        latest = None

        def add(samples: list[TarMember]) -> None:
            nonlocal latest
            for name, members in samples:
                if name == latest:
                    raise JobError(
                        f"two pairs in a row have the key {brief(name)}, and would be read as one "
                        "tar sample: yield one dict with all its fields, or give each its own key"
                    )
                latest = name
                packed.write(members)

        with compressing(file, self.compression) as packed:
            yield add
            packed.write(bytes(2 * tarfile.BLOCKSIZE))
