"""What the source imports is declared, and does not merely come along with something else."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parent.parent
PACKAGES = [ROOT / "operator" / "mapreduce_operator", ROOT / "worker_image" / "mapreduce"]


def imported(node):
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and not node.level:
        yield node.module
    elif isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        yield from (name for other in node.orelse for name in imported(other))
    else:
        yield from (name for child in ast.iter_child_nodes(node) for name in imported(child))


def project_name(requirement):
    return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", requirement)[0]).lower()


def test_every_imported_package_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [each for extra in project.get("optional-dependencies", {}).values() for each in extra]
    declared = set(map(project_name, project["dependencies"] + extras))
    # `compression` joins the standard library in Python 3.14.
    given = sys.stdlib_module_names | {"compression", *(package.name for package in PACKAGES)}
    providers = packages_distributions()
    undeclared = {
        top: file.name
        for package in PACKAGES
        for file in package.rglob("*.py")
        for top in {name.partition(".")[0] for name in imported(ast.parse(file.read_bytes()))}
        if top not in given and declared.isdisjoint(map(project_name, providers.get(top, [top])))
    }
    assert not undeclared
