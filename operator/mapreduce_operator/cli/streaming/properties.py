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
_HADOOPS = re.compile(r"(mapreduce|mapred|stream|textinputformat|aggregate|fs|io)\.")
_TUNING = re.compile(
    r"""(yarn|dfs|hadoop|ipc)\..*
    | io\.(sort\..*|file\.buffer\.size)
    | mapred(uce)?\.(.*\.)?(
        memory\.mb | java\.opts | cpu\.vcores | log\.level | queue\.?name | priority | tags
        | slowstart\..* | (sort|shuffle|merge|jvm|ubertask|running|local|client|counters?)\..*
        | acl-.*-job | profile(\..*)? | framework\.name | job\.tracker | staging\..*
        | map\.output\.compress(ion)?(\.codec)? | compress\.map\.output | compress(ion)?\.type
        | input\.buffer\.percent | split\.maxsize | max\.split\.size | dir\.recursive
        | algorithm\.version | create\.symlink | node-label-expression
    )
    | stream\.(map\.input\.field\.separator|tmpdir)""",
    re.VERBOSE,
)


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
        """Refuses any of Hadoop's own that nothing asked for and that is not known to be tuning."""
        for name, written in self._unread.items():
            if _TUNING.fullmatch(name):
                yield written
            elif _HADOOPS.match(name):
                raise ManifestError(f"-D {written} is not supported, and may change the result")


def whole_number(option: str, text: str) -> int:
    if not re.fullmatch(r"\s*[0-9]{1,18}\s*", text):
        raise ManifestError(f"{option} takes a whole number, not {text!r}")
    return int(text)
