"""The words of a Hadoop Streaming command line."""

import re
from dataclasses import dataclass, field

from mapreduce_operator.api.resource import ManifestError
from mapreduce_operator.cli.options import Format

_SWITCHES = {"background", "verbose", "info", "debug"}
_SINGLE = {"output", "mapper", "combiner", "reducer", "partitioner", "numReduceTasks", "fs", "o"}
_SINGLE |= {"inputformat", "outputformat", "io", "jt", "mapdebug", "reducedebug"}
_REPEATED = {"D", "jobconf", "cmdenv", "files", "archives", "libjars", "cacheFile", "cacheArchive"}
_GREEDY = {"input", "file"}
"""These take every word up to the next option, as a shell's glob may give them."""
_REFUSED = {
    "conf": "give each property with -D, and the site's files in HADOOP_CONF_DIR",
    "lazyOutput": "every task writes its part, even an empty one",
    "inputreader": "a command reads lines",
    "tokenCacheFile": "delegation tokens are not passed to workers",
}


@dataclass
class Arguments:
    values: dict[str, list[str]] = field(default_factory=dict)

    def has(self, name: str) -> bool:
        return name in self.values

    def all(self, *names: str) -> list[str]:
        return [value for name in names for value in self.values.get(name, [])]

    def one(self, name: str) -> str | None:
        return next(iter(self.all(name)), None)

    def required(self, name: str) -> list[str]:
        if not any(self.all(name)):
            raise ManifestError(f"-{name} is required")
        return self.all(name)

    def assignments(self, *names: str) -> list[tuple[str, str]]:
        for text in self.all(*names):
            if "=" not in text[1:]:
                raise ManifestError(f"-{names[0]} takes NAME=VALUE, not {text!r}")
        return [(name, value) for name, _, value in (t.partition("=") for t in self.all(*names))]

    @property
    def format(self) -> Format | None:
        chosen = self.one("o")
        if chosen not in (None, *Format):
            raise ManifestError(f"-o takes json or yaml, not {chosen!r}; for a folder, use -output")
        return Format(chosen) if chosen else None


def parse_arguments(words: list[str]) -> Arguments:
    arguments, rest = Arguments(), _without_launcher(words)[::-1]
    while rest:
        word = rest.pop()
        name = word.lstrip("-")
        if word.startswith("-D") and len(word) > 2:
            name = "D"
            rest.append(word[2:])
        if not word.startswith("-"):
            raise ManifestError(f"{word!r} belongs to no option: quote a command that has spaces")
        if name in _REFUSED:
            raise ManifestError(f"{word} is not supported: {_REFUSED[name]}")
        if name not in _SWITCHES | _SINGLE | _REPEATED | _GREEDY:
            raise ManifestError(f"{word} is not an option of Hadoop Streaming")
        if name in _SINGLE and arguments.has(name):
            raise ManifestError(f"{word} is given twice")
        values = arguments.values.setdefault(name, [])
        if name in _SWITCHES:
            continue
        if not rest:
            raise ManifestError(f"{word} needs a value")
        values.append(rest.pop())
        while name in _GREEDY and rest and not rest[-1].startswith("-"):
            values.append(rest.pop())
    return arguments


def _without_launcher(words: list[str]) -> list[str]:
    """A whole command line may be pasted, with `hadoop jar FILE` or `mapred streaming`."""
    for count in (3, 2, 1):
        if re.fullmatch(
            r"((\S*(hadoop|yarn) )?jar )?\S+\.jar|\S*mapred streaming", " ".join(words[:count])
        ):
            return words[count:]
    return words


def split_command(text: str) -> list[str]:
    """As Hadoop does: spaces split, a quote groups and also ends a word, backslashes are plain."""
    texts = re.findall(r"""'([^']*)'?|"([^"]*)"?|([^ '"]+)""", text)
    return [word for match in texts if (word := "".join(match))]
