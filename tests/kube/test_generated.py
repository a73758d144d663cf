import sys
from functools import cache
from pathlib import Path

import pytest

from mapreduce_operator.api.generate import __main__ as generate
from mapreduce_operator.api.generate.crd import job_definition, schedule_definition


def fields(schema, path=""):
    for name, field in schema.get("properties", {}).items():
        yield f"{path}.{name}", field
        yield from fields(field.get("items", field), f"{path}.{name}")


@pytest.mark.parametrize("definition", [job_definition, schedule_definition])
def test_every_field_has_a_type_and_a_description(definition):
    [version] = definition()["spec"]["versions"]
    for part in ("spec", "status"):
        for path, field in fields(version["schema"]["openAPIV3Schema"]["properties"][part], part):
            assert "type" in field or field["x-kubernetes-int-or-string"], path
            assert field.get("description"), path


def test_the_check_names_a_stale_file_and_leaves_it_alone(tmp_path, monkeypatch):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["generate", *arguments])
        generate.main()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(generate, "generated_files", cache(generate.generated_files))
    run()
    run("--check")
    stale = Path("crds/mapreducejobs.yaml")
    stale.write_text("edited")
    with pytest.raises(SystemExit, match=f"stale: {stale}\n"):
        run("--check")
    assert stale.read_text() == "edited"
