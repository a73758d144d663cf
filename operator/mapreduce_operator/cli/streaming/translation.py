"""The job that does what Hadoop would do with a command line."""

import hashlib
import re
import shlex
from pathlib import Path

from mapreduce.storage.hdfs.site import Site
from mapreduce_operator.api.manifest import Manifest
from mapreduce_operator.api.resource import ManifestError, MapReduceJob
from mapreduce_operator.cli.streaming.arguments import Arguments, split_command
from mapreduce_operator.cli.streaming.command_files import CommandFiles
from mapreduce_operator.cli.streaming.hadoop_paths import MAX_INPUTS, input_paths, manifest_path
from mapreduce_operator.cli.streaming.properties import Properties, whole_number
from mapreduce_operator.client.render import code_config_map
from mapreduce_operator.kube.apiserver.objects import Json

_AGGREGATE = "mapreduce.aggregate"
_JAVA_CLASS = re.compile(r"([a-z][a-z0-9_]*\.){2,}[A-Z][\w$]*")
_CODECS = {"GzipCodec": "gzip", "BZip2Codec": "bzip2", "ZStandardCodec": "zstd"}
_NO_TIMEOUT = "8760h"


def _given(settings: Json) -> Json:
    return {name: value for name, value in settings.items() if value not in (None, {}, [])}


def _hadoops_class(option: str, name: str | None, *supported: str) -> str | None:
    """The class's short name."""
    short = name and re.sub(r"^org\.apache\.hadoop\.([a-z]+\.)+", "", name.strip())
    if short is not None and short not in supported:
        raise ManifestError(f"{option} {name} is not supported: use {' or '.join(supported)}")
    return short


class Translation:
    def __init__(self, arguments: Arguments, base: Path, *, for_cluster: bool) -> None:
        self.notes: list[str] = []
        self._arguments, self._base, self._for_cluster = arguments, base, for_cluster
        self._properties = Properties(arguments.assignments("D", "jobconf"))
        named = self._properties.text("fs.defaultFS") or arguments.one("fs")
        named = "file:///" if named == "local" else named or Site.load().default_file_system
        self._file_system = named if not named or "/" in named else f"hdfs://{named}"
        self._files = CommandFiles(base)
        self._inputs = [
            self._path(path) for text in arguments.required("input") for path in input_paths(text)
        ]
        if len(self._inputs) > MAX_INPUTS:
            raise ManifestError(f"-input may name {MAX_INPUTS} paths: use a folder, or a quoted *")
        self._output = self._path(arguments.required("output")[0])

    def require_shared_paths(self) -> None:
        for path in (*self._inputs, self._output):
            if "://" not in path:
                raise ManifestError(
                    f"a cluster cannot reach {path}: use hdfs://, s3:// or pvc://, or give -fs"
                )

    def manifest(self, workers: Json) -> Manifest:
        self._check_formats()
        self._add_files()
        metadata, step = {"name": self._name()}, self._step()
        aggregates = "function" in step.get("reducer", {})
        spec: Json = {"code": {"module": _AGGREGATE} if aggregates else None}
        others = []
        if self._for_cluster and self._files.local:
            code = f"from {_AGGREGATE} import combiner, reducer\n" if aggregates else ""
            others.append(code_config_map(metadata, self._files.config_map_keys(code.encode())))
            spec["code"] = {"configMap": {"name": others[0]["metadata"]["name"]}}
        step["streaming"] |= _given({"archives": self._files.archives})
        spec |= {
            "params": self._properties.as_params(),
            "files": self._files.stored if self._for_cluster else self._files.as_spec_files(),
            "inputs": list(map(self._input, self._inputs)),
            "output": {"path": self._output, "format": "text", "compression": self._compression()},
            "steps": [step],
            "workers": _given(workers),
            "faults": self._faults(),
        }
        tuning = [f"-D {name}" for name in self._properties.ignored()]
        unused = ("jt", "libjars", "mapdebug", "reducedebug", "verbose", "info", "debug")
        if ignored := tuning + [f"-{name}" for name in unused if self._arguments.has(name)]:
            self.notes.append(f"ignored, since the result is the same: {', '.join(ignored)}")
        resource = {"apiVersion": "mapreduce.dev/v1", "kind": "MapReduceJob", "metadata": metadata}
        job = MapReduceJob.from_manifest(resource | {"spec": _given(spec)})
        return Manifest(job, self._base, others)

    def _path(self, path: str) -> str:
        return manifest_path(path, self._file_system, self._base)

    def _name(self) -> str:
        """Hadoop's names need not be unique, but output folders are."""
        title = self._properties.text("mapreduce.job.name") or ""
        stem = re.sub("[^a-z0-9]+", "-", title.lower())[:40].strip("-") or "streaming"
        return f"{stem}-{hashlib.sha256(self._output.encode()).hexdigest()[:6]}"

    def _input(self, path: str) -> Json:
        split_size = self._properties.number("fs.local.block.size")
        return _given(
            {"path": path, "format": "text", "splitSize": None if "://" in path else split_size}
        )

    def _check_formats(self) -> None:
        one = self._arguments.one
        _hadoops_class("-inputformat", one("inputformat"), "TextInputFormat")
        _hadoops_class("-outputformat", one("outputformat"), "TextOutputFormat")
        _hadoops_class("-io", one("io"), "text")
        if self._properties.switch("stream.map.input.ignoreKey") is False:
            raise ManifestError("-D stream.map.input.ignoreKey=false is not supported")

    def _add_files(self) -> None:
        for option in ("file", "files", "archives", "cacheFile", "cacheArchive"):
            file_system = self._file_system if option.startswith("cache") else ""
            for listed in self._arguments.all(option):
                for text in [listed] if option == "file" else filter(None, listed.split(",")):
                    self._files.add(option, text, file_system)

    def _command(self, role: str, text: str) -> Json:
        words = split_command(text)
        if not words:
            raise ManifestError(f"-{role} is empty")
        if _JAVA_CLASS.fullmatch(text):
            raise ManifestError(f"-{role} {text} is a Java class: give a command, such as cat")
        for word in words:
            # Hadoop's local mode finds these, since its tasks run in this folder.
            is_near = len(word) < 256 and not word.startswith("/") and ".." not in word
            if is_near and not self._files.holds(word) and (self._base / word).is_file():
                self._files.local[Path(word).as_posix()] = self._base / word
        # With exec, the first word is a program even if the shell has a meaning for it.
        return {"command": f"exec {shlex.join(words)}"}

    def _step(self) -> Json:
        arguments = self._arguments
        step: Json = {"mapper": self._command("mapper", arguments.required("mapper")[0])}
        reducer, combiner = arguments.one("reducer"), arguments.one("combiner")
        count = self._properties.number("mapreduce.job.reduces")
        if (stated := arguments.one("numReduceTasks")) is not None:
            count = whole_number("-numReduceTasks", stated)
        streaming, shuffling = self._streaming(), self._shuffling()
        if reducer == "NONE" or count == 0:
            return step | {"streaming": streaming}
        if reducer == "aggregate":
            if streaming.get("outputSeparator", "\t") != "\t":
                raise ManifestError("-reducer aggregate supports no output separator but the tab")
            step |= {role: {"function": role} for role in ("combiner", "reducer")}
        elif reducer is None or reducer.endswith("mapred.lib.IdentityReducer"):
            step["reducer"] = {"builtin": "identity"}
        else:
            step["reducer"] = self._command("reducer", reducer)
        if combiner is not None and reducer != "aggregate":
            step["combiner"] = self._command("combiner", combiner)
        return step | {"partitions": count or 1, "streaming": streaming | shuffling}

    def _streaming(self) -> Json:
        text, number = self._properties.text, self._properties.number
        cuts = {
            f"{side}Output": {
                "separator": text(f"stream.{side}.output.field.separator"),
                "keyFields": number(f"stream.num.{side}.output.key.fields"),
            }
            for side in ("map", "reduce")
        }
        splits = {
            "tasks": number("mapreduce.job.maps") or None,
            "minSize": number("mapreduce.input.fileinputformat.split.minsize") or None,
        }
        tolerant = self._properties.switch("stream.non.zero.exit.is.failure") is False
        settings = {name: _given(cut) for name, cut in cuts.items()} | {
            "reduceInputSeparator": text("stream.reduce.input.field.separator"),
            "outputSeparator": text("mapreduce.output.textoutputformat.separator"),
            "ignoreExitStatus": tolerant,
            "env": dict(self._arguments.assignments("cmdenv")),
        }
        return _given(settings) | {"hadoopSplits": _given(splits)}

    def _shuffling(self) -> Json:
        text = self._properties.text
        settings = {"keyFieldSeparator": text("mapreduce.map.output.key.field.separator")}
        named = text("mapred.partitioner.class")
        named = self._arguments.one("partitioner") or named
        kind = _hadoops_class("-partitioner", named, "KeyFieldBasedPartitioner", "HashPartitioner")
        leading = self._properties.number("num.key.fields.for.partition")
        fields = text("mapreduce.partition.keypartitioner.options")
        if leading is not None:
            fields = f"-k1,{leading}" if leading else ""
        if kind == "KeyFieldBasedPartitioner":
            settings["partitionBy"] = fields or ""
        elif fields:
            self.notes.append("as in Hadoop, partitioner options do nothing without -partitioner")
        option = "mapreduce.job.output.key.comparator.class"
        order = text("mapreduce.partition.keycomparator.options")
        if _hadoops_class(f"-D {option}:", text(option), "KeyFieldBasedComparator"):
            settings["sortBy"] = order
        elif order:
            self.notes.append(f"as in Hadoop, comparator options do nothing without -D {option}")
        return _given(settings)

    def _compression(self) -> str:
        option = "mapreduce.output.fileoutputformat.compress"
        codec = self._properties.text(f"{option}.codec") or "DefaultCodec"
        if not self._properties.switch(option):
            return "none"
        return _CODECS[_hadoops_class(f"-D {option}.codec:", codec, *_CODECS) or ""]

    def _faults(self) -> Json:
        properties, sides = self._properties, ("map", "reduce")
        timeout = properties.number("mapreduce.task.timeout")
        attempts = [properties.number(f"mapreduce.{side}.maxattempts") for side in sides]
        backups = [properties.switch(f"mapreduce.{side}.speculative") for side in sides]
        return _given(
            {
                "taskTimeout": f"{timeout}ms" if timeout else _NO_TIMEOUT if timeout == 0 else None,
                "maxAttempts": max(filter(None, attempts), default=None),
                "backupTasks": False not in backups,
            }
        )
