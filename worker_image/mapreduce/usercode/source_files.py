"""Finds the files that make up a `code.file`."""

import ast
from collections.abc import Iterator
from pathlib import Path

from mapreduce.errors import JobError


def read_source_files(path: Path) -> dict[str, bytes]:
    """The file, first, and then the modules beside it that it imports, directly or not.

    Names are relative to the file's folder. A package is taken with all its modules.
    """
    try:
        contents = {path.name: path.read_bytes()}
        unread = [path.name]
        while unread:
            for module in _imported_names(contents[unread.pop()]):
                for file in _files_of(path.parent, module):
                    name = file.relative_to(path.parent).as_posix()
                    if name not in contents:
                        contents[name] = file.read_bytes()
                        unread.append(name)
    except OSError as error:
        raise JobError(f"code.file: cannot read {error.filename}: {error.strerror}") from None
    return contents


def _imported_names(content: bytes) -> Iterator[str]:
    try:
        tree = ast.parse(content)
    except (SyntaxError, ValueError):
        return  # Importing it says what is wrong, with the line.
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def _files_of(folder: Path, module: str) -> list[Path]:
    top, *inner = module.split(".")
    if (folder / top / "__init__.py").is_file():
        return sorted((folder / top).rglob("*.py"))
    if (folder / f"{top}.py").is_file():
        return [folder / f"{top}.py"]
    # A folder without __init__.py may be data that only shares a library's name.
    if inner and (folder / top).is_dir() and _files_of(folder / top, ".".join(inner)):
        return sorted((folder / top).rglob("*.py"))
    return []
