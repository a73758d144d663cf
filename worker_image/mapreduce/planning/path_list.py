"""The files that an input's `list` names."""

import io
from collections.abc import Callable, Iterator
from posixpath import join
from typing import BinaryIO, cast

from mapreduce.errors import JobError
from mapreduce.formats.compression import DamagedArchiveError, compression_of, decompressing
from mapreduce.planning.listing import Listing
from mapreduce.protocol.plan import InputFile
from mapreduce.spec.paths import Location
from mapreduce.storage import Storage
from mapreduce.storage.stores import NETWORK_SCHEMES

_LONGEST_LINE = 16 * 1024


def listed_files(
    field: str,
    names: Location,
    base: Location,
    listing: Listing,
    storage: Storage,
    tick: Callable[[], None],
) -> list[InputFile]:
    """In the list's order, and each once. A line with no scheme names a file below `base`."""
    lines: dict[Location, int] = {}
    for number, line in enumerate(_lines(field, names, listing, storage), 1):
        try:
            if text := line.strip():
                lines.setdefault(_locate(text, base), number)
        except ValueError as error:
            raise JobError(f"{field}.list: line {number} of {names}: {error}") from None
    if not lines:
        raise JobError(f"{field}.list: {names} names no files")
    if len({location.scheme in NETWORK_SCHEMES for location in lines}) > 1:
        raise JobError(f"{field}.list: {names} mixes URLs and files on a disk: use two inputs")

    def find(location: Location) -> InputFile:
        if file := listing.find(field, location):
            return file
        raise JobError(f"{field}.list: line {lines[location]} of {names}: {location} is no file")

    # Every store is made before the threads start, so that a repository has one commit.
    stores = [storage.locate(str(each))[0] for each in lines if each.scheme in NETWORK_SCHEMES]
    files = []
    for file in stores[0].each(find, lines) if stores else map(find, lines):
        files.append(file)
        tick()
    return files


def _locate(line: str, base: Location) -> Location:
    location = Location.parse(line)
    if location.scheme in NETWORK_SCHEMES:
        return location
    # Someone else may have written the list, so it cannot name what else is on a worker's disk.
    if location.scheme or ".." in line.split("/"):
        raise ValueError(f"{location} is neither a URL nor a path below {base}")
    return Location.parse(join(str(base), line.lstrip("/")) + base.query * ("?" not in line))


def _lines(field: str, names: Location, listing: Listing, storage: Storage) -> Iterator[str]:
    file = listing.find(field, names)
    if file is None:
        raise JobError(f"{field}.list: {names} is no file")
    try:
        with storage.open(file) as stored:
            content = decompressing(cast(BinaryIO, stored), compression_of(file.path)[0])
            text = io.TextIOWrapper(content, "utf-8-sig")
            while line := text.readline(_LONGEST_LINE):
                if len(line) == _LONGEST_LINE or "\0" in line:
                    raise UnicodeError("a line is too long, or holds a zero byte")
                yield line
    except (DamagedArchiveError, UnicodeError) as error:
        raise JobError(f"{field}.list: {names} is not UTF-8 text, a path a line: {error}") from None
