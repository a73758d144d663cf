"""A name in the source means one thing."""

import ast
from collections import defaultdict

from tests.test_dependencies import PACKAGES, ROOT


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for path in (path for package in PACKAGES for path in package.rglob("*.py")):
        for node in ast.parse(path.read_text()).body:
            if isinstance(node, ast.ClassDef):
                homes[node.name.lstrip("_")].append(str(path.relative_to(ROOT)))
    assert homes and not {name: paths for name, paths in homes.items() if len(paths) > 1}
