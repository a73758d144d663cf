"""Hadoop's `-D` properties: their old names, and which of them leave a job's result alone."""

import re
from collections.abc import Iterator

from mapreduce_operator.api.resource import ManifestError

_NEW_NAMES = {
    "fs.default.name": "fs.defaultFS",
    "map.output.key.field.separator": "mapreduce.map.output.key.field.separator",
    "mapred.job.name": "mapreduce.job.name",
    "mapred.map.max.attempts": "mapreduce.map.maxattempts",
    "mapred.map.tasks": "mapreduce.job.maps",
    "mapred.map.tasks.speculative.execution": "mapreduce.map.speculative",
    "mapred.min.split.size": "mapreduce.input.fileinputformat.split.minsize",
    "mapred.output.compress": "mapreduce.output.fileoutputformat.compress",
    "mapred.output.compression.codec": "mapreduce.output.fileoutputformat.compress.codec",
    "mapred.output.key.comparator.class": "mapreduce.job.output.key.comparator.class",
    "mapred.reduce.max.attempts": "mapreduce.reduce.maxattempts",
    "mapred.reduce.tasks": "mapreduce.job.reduces",
    "mapred.reduce.tasks.speculative.execution": "mapreduce.reduce.speculative",
    "mapred.task.timeout": "mapreduce.task.timeout",
    "mapred.text.key.comparator.options": "mapreduce.partition.keycomparator.options",
    "mapred.text.key.partitioner.options": "mapreduce.partition.keypartitioner.options",
    "mapred.textoutputformat.separator": "mapreduce.output.textoutputformat.separator",
}
_HADOOPS = re.compile(r"(mapreduce|mapred|stream|fs|io|yarn|dfs|hadoop|ipc)\.")
# Of the names that Hadoop 3.4 reads, these say what is read, run or written. The rest are tuning.
_DECISIVE = re.compile(
    r"""(textinputformat|aggregate)\..*
    | stream\.(?!map\.input\.field\.separator$|tmpdir$|joindelay|jobconf\.truncate).*
    | io\.(compression\.codecs|skip\.checksum\.errors|serializations)
    | fs\.(permissions|viewfs)\..*
    | fs\..*\.impl | fs\..*(endpoint|[kK]ey|secret|token|credential|role|auth|encrypt|acl|access).*
    | mapred(uce)?\.(
        (job\.)?(cache\.(files|archives)|jar|working\.dir|user\.name|skiprecords)
        | (job\.)?(map|mapper|reduce|reducer|combine|combiner|partitioner)\.class
        | .*\b(input|output)\.?format(\.class)?
        | .*\b(key|value|comparator|groupfn|pathFilter)\.class
        | (.*\.)?(input|output)\.?dir(\.formats|\.mappers)? | .*\.multipleinputs\..*
        | .*\.(ignore\.subdirs|linespermap|maxlength|basename|marksuccessfuljobs)
        | .*\bfailures\.(max)?percent | (map\.|reduce\.)?skip\..*\b(max.*|on) | skip\.on
        | (map\.|reduce\.|admin\.user\.)?(child\.)?env(\..*)?
        | (join|pipes|fieldsel|lazy|job\.end-notification)\..* | job\.encrypted-intermediate-data
    )""",
    re.VERBOSE,
)
_DEFAULTS = {
    "io.skip.checksum.errors": "false",
    "mapred.max.map.failures.percent": "0",
    "mapred.max.reduce.failures.percent": "0",
    "mapreduce.fileoutputcommitter.marksuccessfuljobs": "true",
    "mapreduce.job.encrypted-intermediate-data": "false",
    "mapreduce.job.skiprecords": "false",
    "mapreduce.map.failures.maxpercent": "0",
    "mapreduce.map.skip.maxrecords": "0",
    "mapreduce.output.basename": "part",
    "mapreduce.reduce.failures.maxpercent": "0",
    "mapreduce.reduce.skip.maxgroups": "0",
    "stream.map.input": "text",
    "stream.map.output": "text",
    "stream.reduce.input": "text",
    "stream.reduce.output": "text",
    "stream.stderr.reporter.prefix": "reporter:",
}


class Properties:
    """Remembers which ones were asked for, so that the rest can be accounted for."""

    def __init__(self, assignments: list[tuple[str, str]]) -> None:
        self._values: dict[str, str] = {}
        self._unread: dict[str, str] = {}
        for written, value in assignments:
            name = _NEW_NAMES.get(written, written)
            self._values[name], self._unread[name] = value, written

    def text(self, name: str) -> str | None:
        self._unread.pop(name, None)
        return self._values.get(name)

    def number(self, name: str) -> int | None:
        text = self.text(name)
        return None if text is None else whole_number(f"-D {name}", text)

    def switch(self, name: str) -> bool | None:
        text = self.text(name)
        if text is not None and text.strip().lower() not in ("true", "false"):
            raise ManifestError(f"-D {name} takes true or false, not {text!r}")
        return None if text is None else text.strip().lower() == "true"

    def as_params(self) -> dict[str, str]:
        """Scripts find each property in the environment, under both of its names."""
        old = {old: self._values[new] for old, new in _NEW_NAMES.items() if new in self._values}
        return self._values | old

    def ignored(self) -> Iterator[str]:
        """Hadoop's own that nothing asked for. Any that may change the result is refused."""
        for name, written in self._unread.items():
            if _DECISIVE.fullmatch(name) and self._values[name].strip() != _DEFAULTS.get(name):
                raise ManifestError(f"-D {written} is not supported, and may change the result")
            if _HADOOPS.match(name):
                yield written


def whole_number(option: str, text: str) -> int:
    if not re.fullmatch(r"\s*[0-9]{1,18}\s*", text):
        raise ManifestError(f"{option} takes a whole number, not {text!r}")
    return int(text)
