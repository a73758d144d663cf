"""Which files a path names. Only `*` and `**` are special."""

import re

_ANY_FOLDERS = "(?:[^/]+/)*"


def _expression(name: str) -> str:
    pieces = re.split(r"(\*+)", name)
    return "".join(
        "[^/]*" if piece == "*" else ".*" if "*" in piece else re.escape(piece) for piece in pieces
    )


class Glob:
    """A path cut into the folder before its first wildcard, and the pattern for what is below."""

    def __init__(self, path: str) -> None:
        self.has_wildcard = "*" in path
        cut = path.rfind("/", 0, path.index("*")) + 1 if self.has_wildcard else len(path)
        self.folder = path[:cut]
        self.starting = path[cut:].partition("*")[0]
        names = [name for name in path[cut:].split("/") if name not in ("", ".")]
        self._spelled_out = {name for name in names if "*" not in name}
        # Matched against a path and a slash, as a prefix: a matching folder brings all below it.
        whole = "".join(_ANY_FOLDERS if name == "**" else _expression(name) + "/" for name in names)
        self._file = re.compile(whole, re.DOTALL)
        self._levels: list[re.Pattern[str]] = []
        for name in names:
            if "**" in name:
                break
            self._levels.append(re.compile(_expression(name), re.DOTALL))

    def wants(self, relative: str, is_folder: bool) -> bool:
        if not (is_folder or "/_" in relative or "/." in relative or relative[:1] in "_."):
            return self._file.match(relative + "/") is not None
        names = relative.split("/")
        for name in names:
            if name.startswith(("_", ".")) and name not in self._spelled_out:
                return False
        if is_folder:
            return all(map(re.Pattern.fullmatch, self._levels, names))
        return self._file.match(relative + "/") is not None
