"""Which format a job's `output` asks for."""

from pathlib import PurePosixPath

from mapreduce.errors import JobError
from mapreduce.formats.compression import EXTENSIONS, compression_of
from mapreduce.formats.read.file_format import FORMAT_OF_EXTENSION
from mapreduce.formats.write.csv_output import CsvFormat
from mapreduce.formats.write.custom_output import CustomFormat
from mapreduce.formats.write.files_output import FilesFormat
from mapreduce.formats.write.format import OutputFormat, Writer
from mapreduce.formats.write.jsonl_output import JsonlFormat
from mapreduce.formats.write.pairs_output import PairsFormat
from mapreduce.formats.write.text_output import RawFormat, TextFormat
from mapreduce.spec import Output

_FORMAT_OF_EXTENSION = {
    extension: name for extension, name in FORMAT_OF_EXTENSION.items() if name != "warc"
} | {"json": "jsonl"}


def choose_format(output: Output, path: str, writer: Writer | None = None) -> OutputFormat:
    """`path` is `output.path` with its parameters expanded."""
    implied_compression, stem = compression_of(path.rstrip("/"))
    compression = output.compression or implied_compression
    packed = EXTENSIONS[compression]
    suffix = PurePosixPath(stem).suffix.lower()
    name = output.format or _FORMAT_OF_EXTENSION.get(suffix[1:], "text")
    omits_columns = bool(output.folder and output.folder.omit_columns)
    if omits_columns and (output.writer or name != "parquet"):
        raise JobError("output.folder.omitColumns needs output.format to be parquet")
    if output.writer:
        return CustomFormat(packed, compression, writer)
    declared = None
    if output.columns:
        if name not in ("csv", "jsonl", "parquet", "arrow"):
            raise JobError("output.schema needs output.format to be csv, jsonl, parquet or arrow")
        from mapreduce.formats.write.declared_schema import DeclaredSchema

        declared = DeclaredSchema(output.columns)
    match name:
        case "text":
            return TextFormat(packed, compression)
        case "raw":
            return RawFormat(packed, compression)
        case "pairs":
            return PairsFormat(".pairs" + packed, compression)
        case "files":
            if output.compression not in (None, "none") or output.folder:
                raise JobError("output.format files takes neither compression nor folder")
            return FilesFormat()
        case "tar":
            from mapreduce.formats.write.tar_output import TarFormat

            return TarFormat(".tar" + packed, compression)
        case "arrow":
            if compression not in ("none", "zstd"):
                raise JobError(f"Arrow has no {compression}: set output.compression to zstd")
            from mapreduce.formats.write.arrow_output import ArrowFormat

            return ArrowFormat(packed + ".arrow", compression, declared, omits_columns=False)
        case "jsonl":
            return JsonlFormat(".jsonl" + packed, compression, declared)
        case "csv" if suffix == ".tsv":
            return CsvFormat(".tsv" + packed, compression, declared, "\t")
        case "csv":
            return CsvFormat(".csv" + packed, compression, declared, ",")
    if compression in ("bzip2", "xz"):
        raise JobError(f"Parquet has no {compression}: set output.compression to zstd or gzip")
    from mapreduce.formats.write.parquet_output import ParquetFormat

    # Parquet compresses its pages, not the file, so readers still need `.parquet` at the end.
    codec = compression if output.compression or packed else "snappy"
    return ParquetFormat(packed + ".parquet", codec, declared, omits_columns=omits_columns)
