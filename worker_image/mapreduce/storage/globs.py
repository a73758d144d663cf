"""Which files a path names. Only `*`, `**` and `[!_]*` are special.

Names that start with `_` or `.` are left out unless the path asks for them, since programs leave
markers such as `_SUCCESS`, and folders such as `_temporary`, among their data.
"""

import re

_ANY_FOLDERS = "(?:[^/]+/)*"
_NO_UNDERSCORE = "[!_]*"


def _expression(name: str) -> str:
    if name.startswith(_NO_UNDERSCORE):
        return "(?!_)" + _expression(name.removeprefix("[!_]"))
    texts = re.split(r"(\*+)", name)
    return "".join(
        "[^/]*" if text == "*" else ".*" if "*" in text else re.escape(text) for text in texts
    )


class Glob:
    """A path cut into the folder before its first wildcard, and the pattern for what is below."""

    def __init__(self, path: str) -> None:
        self.has_wildcard = "*" in path
        cut = path.rfind("/", 0, path.index("*")) + 1 if self.has_wildcard else len(path)
        self.folder = path[:cut]
        self.starting = path[cut:].replace(_NO_UNDERSCORE, "*").partition("*")[0]
        names = [name for name in path[cut:].split("/") if name not in ("", ".")]
        self._spelled_out = {name for name in names if "*" not in name}
        last = path.rstrip("/").rpartition("/")[2]
        self._last, self._last_name = last, re.compile(_expression(last), re.DOTALL)
        self._names_extension = bool(re.search(r"\*.*\.[^*]", last))
        self.refuses_underscores = last.startswith(_NO_UNDERSCORE)
        # Matched against a path and a slash, as a prefix: a matching folder brings all below it.
        whole = "".join(_ANY_FOLDERS if name == "**" else _expression(name) + "/" for name in names)
        self._file = re.compile(whole, re.DOTALL)
        self._levels: list[re.Pattern[str]] = []
        for name in names:
            if "**" in name:
                break
            self._levels.append(re.compile(_expression(name), re.DOTALL))

    def leaves_out(self, name: str) -> bool:
        """Whether a file is left out for how its name starts."""
        if not name.startswith(("_", ".")) or name in self._spelled_out:
            return False
        asks = self._last[:1] == name[0] or (name[0] == "_" and self._names_extension)
        return not (asks and self._last_name.fullmatch(name))

    def wants(self, relative: str, is_folder: bool, *, markers: bool = False) -> bool:
        """With `markers`, also the files that are left out only for starting with `_`."""
        if not (is_folder or "/_" in relative or "/." in relative or relative[:1] in "_."):
            return self._file.match(relative + "/") is not None
        names = relative.split("/")
        for name in names if is_folder else names[:-1]:
            if name.startswith(("_", ".")) and name not in self._spelled_out:
                return False
        if is_folder:
            return all(map(re.Pattern.fullmatch, self._levels, names))
        if self.leaves_out(names[-1]) and not (markers and names[-1][0] == "_"):
            return False
        return self._file.match(relative + "/") is not None
