"""`-files` and `-archives`. A job that leaves this machine takes its local ones in a ConfigMap."""

import io
import sys
import zipfile
from pathlib import Path

from mapreduce_operator.api.manifest import CONFIG_MAP_KEY
from mapreduce_operator.api.resource import ManifestError
from mapreduce_operator.cli.streaming.hadoop_paths import manifest_path
from mapreduce_operator.client.render import CONFIG_MAP_BYTES, MAIN_KEY

_ARCHIVE = "shipped-files.zip"


def _can_be_key(name: str) -> bool:
    """Workers import job.py, and would find the other keys before Python's own modules."""
    is_taken = name == MAIN_KEY or name.removesuffix(".py") in sys.stdlib_module_names
    return bool(CONFIG_MAP_KEY.fullmatch(name)) and not name.startswith(".") and not is_taken


class CommandFiles:
    def __init__(self, base: Path) -> None:
        self.local: dict[str, Path] = {}
        self.stored: dict[str, str] = {}
        self.archives: list[dict[str, str]] = []
        self._base = base

    def holds(self, name: str) -> bool:
        names = [*self.local, *self.stored, *(archive["folder"] for archive in self.archives)]
        return any(Path(name).parts[:1] == Path(each).parts[:1] for each in names)

    def add(self, option: str, text: str, file_system: str = "") -> None:
        written, _, link = text.partition("#")
        path = manifest_path(written, file_system, self._base)
        name = link or Path(written).name
        if option in ("archives", "cacheArchive"):
            self.archives.append({"file": f"archive-{len(self.archives)}", "folder": name})
            name = self.archives[-1]["file"]
        if "://" in path:
            self.stored[name] = path
            return
        source = Path(path.replace("$$", "$"))
        if not source.exists():
            raise ManifestError(f"-{option}: {written} does not exist")
        # One by one, since a folder in `files` would lose names such as __init__.py.
        for file in sorted(source.rglob("*")) if source.is_dir() else [source]:
            inside = Path(name, file.relative_to(source)).as_posix()
            if file.is_file() and self.local.setdefault(inside, file) != file:
                raise ManifestError(f"-{option}: two files are named {inside}: rename one with #")

    def as_spec_files(self) -> dict[str, str]:
        local = {name: str(file).replace("$", "$$") for name, file in self.local.items()}
        return local | self.stored

    def config_map_keys(self, code: bytes) -> dict[str, bytes]:
        """The ConfigMap's keys. Files whose names cannot be keys go into an archive."""
        size = sum(file.stat().st_size for file in self.local.values())
        if size > CONFIG_MAP_BYTES:
            raise ManifestError(
                f"-files and -archives take {size:,} bytes, and a ConfigMap holds "
                f"{CONFIG_MAP_BYTES:,}: put the large ones on hdfs://, s3:// or pvc://"
            )
        keys, archive = {MAIN_KEY: code}, io.BytesIO()
        with zipfile.ZipFile(archive, "w") as zipped:
            for name, file in self.local.items():
                if _can_be_key(name):
                    keys[name] = file.read_bytes()
                else:
                    zipped.writestr(zipfile.ZipInfo(name), file.read_bytes())
        if zipped.namelist():
            keys[_ARCHIVE] = archive.getvalue()
            self.archives.append({"file": _ARCHIVE, "folder": "."})
        return keys
