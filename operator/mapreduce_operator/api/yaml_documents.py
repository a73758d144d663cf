"""YAML and JSON that mean the same here as they do to kubectl, whose dialect is not PyYAML's."""

import json
import re
import sys
from collections.abc import Hashable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import yaml

from mapreduce_operator.api.resource import ManifestError

LARGEST_FILE = 4 * 2**20
_TAG = "tag:yaml.org,2002:"


class _TooLargeError(Exception):
    pass


class _Loader(yaml.SafeLoader):
    """A date, `12:30` and `=` are strings, and a key may not be given twice."""

    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        self._size = len(content)
        """Of the file, with each alias so far written out."""
        self._anchor_sizes: dict[str, int] = {}

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        """Measures aliases before anything follows them, since each level multiplies the size."""
        event, before = self.peek_event(), self._size  # type: ignore[no-untyped-call]
        line = event.start_mark.line + 1
        if parent is None:
            self._anchor_sizes.clear()
        node = super().compose_node(parent, index)
        if isinstance(event, yaml.AliasEvent):
            # An anchor that has no size yet contains this alias, and so has no end.
            self._size += self._anchor_sizes.get(str(event.anchor), LARGEST_FILE)
            if self._size > LARGEST_FILE:
                raise _TooLargeError(f"*{event.anchor} in line {line}")
        elif event.anchor:
            written = node.end_mark.index - node.start_mark.index
            self._anchor_sizes[event.anchor] = written + self._size - before
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                problem = f"{key.value} is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
        return super().construct_mapping(node, deep)

    def construct_text(self, node: yaml.ScalarNode) -> str:
        return str(node.value)

    def construct_int_or_time(self, node: yaml.ScalarNode) -> int | str:
        return str(node.value) if ":" in node.value else self.construct_yaml_int(node)


_Loader.add_constructor(f"{_TAG}timestamp", _Loader.construct_text)
_Loader.add_constructor(f"{_TAG}value", _Loader.construct_text)
_Loader.add_constructor(f"{_TAG}int", _Loader.construct_int_or_time)

# To kubectl `y` and `n` are bools, and `1e3`, `09` and `0o7` are numbers.
_NO_STRING_TO_KUBECTL = re.compile(r"[yYnN]|[-+]?(0[xXoObB][0-9a-fA-F_]+|[0-9._]+([eE][-+_0-9]+)?)")


class _Dumper(yaml.SafeDumper):
    """Writes code as a block, so that a rendered manifest can be read and compared."""

    def represent_text(self, text: str) -> yaml.ScalarNode:
        # In a block these would be read as line breaks, and only double quotes can escape them.
        if re.search("[\x85\u2028\u2029]", text) or _NO_STRING_TO_KUBECTL.fullmatch(text):
            return self.represent_scalar(f"{_TAG}str", text, '"')
        return self.represent_scalar(f"{_TAG}str", text, "|" if "\n" in text else None)


_Dumper.add_representer(str, _Dumper.represent_text)


def as_yaml(*resources: Mapping[str, Any]) -> str:
    return yaml.dump_all(resources, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def read_documents(path: Path) -> list[Any]:
    """`-` is standard input. A `List` gives its items."""
    try:
        with nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as file:
            content = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise ManifestError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > LARGEST_FILE:
        raise ManifestError(f"{path} is not a manifest: it holds more than 4 MiB")
    is_json = path.suffix.lower() == ".json"
    try:
        found = [json.loads(content)] if is_json else list(yaml.load_all(content, _Loader))
    except _TooLargeError as alias:
        raise ManifestError(
            f"{path} holds more than 4 MiB once its aliases are written out, as far as {alias}"
        ) from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        problem = str(error).replace('in "<byte string>", ', "in ")
        if "\N{NO-BREAK SPACE}".encode() in content:
            problem += "\nIt holds no-break spaces (U+00A0), which only look like spaces."
        language = "JSON" if is_json else "YAML"
        raise ManifestError(f"{path} is not valid {language}: {problem}") from None
    documents = []
    for document in filter(None, found):
        items = field_of(document, "items") if field_of(document, "kind") == "List" else None
        documents += items if isinstance(items, list) else [document]
    return documents


def field_of(document: Any, path: str) -> Any:
    for name in path.split("."):
        document = document.get(name) if isinstance(document, dict) else None
    return document
