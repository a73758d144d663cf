"""The small working project that `mapreduce init` writes."""

import re
from importlib import resources
from pathlib import Path

from mapreduce_operator.api.resource import ManifestError
from mapreduce_operator.client.errors import CommandError

_FILES = {
    "job.py": "job.py.in",
    "job.yaml": "job.yaml.in",
    "test_job.py": "test_job.py.in",
    "data/input/lighthouse.txt": "lighthouse.txt",
}


def write_project(folder: Path) -> list[str]:
    """Returns the files' names. The job is named after the folder."""
    name = re.sub("[^a-z0-9]+", "-", folder.resolve().name.lower())[:63].strip("-")
    if not name:
        raise ManifestError(f"a job cannot be named after {folder}: use letters a-z or digits")
    if taken := [file for file in _FILES if (folder / file).exists()]:
        raise CommandError(f"{folder / taken[0]} exists, so nothing was written")
    for file, template in _FILES.items():
        text = resources.files(__name__).joinpath(template).read_text(encoding="utf-8")
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text(text.replace("@NAME@", name), encoding="utf-8")
    return list(_FILES)
