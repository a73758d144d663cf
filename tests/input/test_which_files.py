"""No file of an input vanishes without a word, and none that is not data becomes records."""

import pytest

from mapreduce.errors import JobError
from tests.tasks.stage import Stage

PHOTOS = ["img/a.jpg", "img/_DSC1.jpg", "img/b/_DSC2.jpg", "img/._a.jpg", "img/_old/c.jpg"]


def read(folder, names, path, **options):
    files = dict.fromkeys(names, '"line"\n')
    job = Stage(folder, None, files, inputs=[{"path": path, **options}], steps=[{}])
    return [file.path for file in job.plan.files]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("img/*.jpg", ["img/_DSC1.jpg", "img/a.jpg"]),
        ("img/**/*.jpg", ["img/_DSC1.jpg", "img/a.jpg", "img/b/_DSC2.jpg"]),
        ("img/_D*", ["img/_DSC1.jpg"]),
        ("img/_DSC1.jpg", ["img/_DSC1.jpg"]),
        ("img/[!_]*.jpg", ["img/a.jpg"]),
        ("img/**/[!_]*", ["img/a.jpg"]),
    ],
)
def test_a_glob_says_whether_it_takes_underscores(tmp_path, path, expected):
    assert read(tmp_path, [*PHOTOS, "img/_SUCCESS"], path) == expected


@pytest.mark.parametrize(("path", "start"), [("img", "img/**/"), ("img/*", "")])
def test_a_folder_with_data_named_like_a_marker_is_ambiguous(tmp_path, path, start):
    with pytest.raises(JobError, match=r"img/_DSC1\.jpg starts with _") as caught:
        read(tmp_path, PHOTOS, path)
    assert f'"{start}*.jpg"' in str(caught.value) and f'"{start}[!_]*"' in str(caught.value)


@pytest.mark.parametrize("path", ["in.jsonl", "*.jsonl"])
def test_markers_are_left_out(tmp_path, path):
    markers = ["_SUCCESS", "_metadata", "_about.txt", ".a.jsonl.crc", "_skipped/a.jsonl"]
    names = [f"data/in.jsonl/{name}" for name in ["a.jsonl", *markers]]
    assert read(tmp_path, names, f"data/{path}") == names[:1]


def test_tables_and_plain_text_do_not_mix_unless_the_format_is_set(tmp_path):
    names = ["in/README.md", "in/a.jsonl"]
    with pytest.raises(JobError, match=r"in/a\.jsonl is jsonl and in/README\.md is plain text"):
        read(tmp_path / "mixed", names, "in")
    assert read(tmp_path / "stated", names, "in", format="text") == names
    assert read(tmp_path / "narrowed", names, "in/*.jsonl") == names[1:]


def test_a_command_reads_both_as_lines_and_an_empty_file_is_neither(tmp_path):
    files = {"in/a.csv": "n\n1\n", "in/b.txt": "b\n"}
    steps = [{"mapper": {"command": "cat"}}]
    assert Stage(tmp_path / "command", None, files, steps=steps).run() == ["n\t", "1\t", "b\t"]
    files = {"in/a.jsonl": "1\n", "in/done": ""}
    assert Stage(tmp_path / "empty", None, files, steps=[{}]).run() == ["1"]


@pytest.mark.parametrize("path", ["", "/*", "/**/*.parquet"])
def test_an_output_with_no_parts_is_an_empty_input(tmp_path, path):
    source = "def mapper(k, v): pass\ndef folder(k, v): return k"
    output = {"path": "out", "format": "parquet", "folder": {"function": "folder"}}
    Stage(tmp_path / "a", source, steps=[{"mapper": {"function": "mapper"}}], output=output).run()
    assert [file.name for file in (tmp_path / "a/out").iterdir()] == ["_SUCCESS"]
    inputs = [{"path": f"{tmp_path}/a/out{path}"}]
    for name, step in {"map": {}, "reduce": {"reducer": {"builtin": "sum"}}}.items():
        assert Stage(tmp_path / name, None, {}, inputs=inputs, steps=[step]).run() == []
        assert (tmp_path / name / "out/_SUCCESS").exists()


@pytest.mark.parametrize(("other", "path"), [("a.csv", "in/*.cvs"), ("_a.csv", "in")])
def test_a_finished_folder_whose_files_were_missed_is_not_empty(tmp_path, other, path):
    with pytest.raises(JobError, match="no files found"):
        read(tmp_path, ["in/_SUCCESS", f"in/{other}"], path)


@pytest.mark.parametrize("path", ["lib", "lib/*", "lib/**", "lib/**/[!_]*"])
def test_files_brings_every_file_but_markers(jobs, path):
    wanted = ["_DSC1.jpg", "a.py", "b/__init__.py", "b/_impl.py"]
    markers = ["_SUCCESS", "_skipped/a.jsonl", ".a.py.crc"]
    jobs.write({"in/a": "x\n"} | {f"lib/{name}": "" for name in wanted + markers})
    code = """
        from pathlib import Path
        def mapper(key, line):
            return [(str(p.relative_to("side")), None) for p in sorted(Path("side").rglob("*"))]
    """
    names = set(jobs.run(code, files={"side": path}).succeeded().lines) - {"b"}
    assert names == ({"a.py"} if "!" in path else set(wanted))
