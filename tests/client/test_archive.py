"""The stream that `cp` and `cat` exchange with a pod."""

import io
import tarfile

import pytest

from mapreduce.protocol.settings import Mounts
from mapreduce.storage import Storage
from mapreduce_operator.client.cluster.archive import extract_tar, write_matching_tar, write_tar

FILES = {"from/_SUCCESS": "", "from/a b/é: [1].txt": "tide", "from/part-00000": "x" * 100_000}


def as_tar(source):
    write_tar(source, stream := io.BytesIO())
    return stream.getvalue()


def files_in(folder):
    return {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()}


def test_a_folder_gives_its_contents(jobs, tmp_path):
    jobs.write(FILES)

    copied = extract_tar(io.BytesIO(as_tar(tmp_path / "from")), str(tmp_path / "to"))

    assert copied == (3, 100_004)
    assert files_in(tmp_path / "to") == files_in(tmp_path / "from")


@pytest.mark.parametrize(("destination", "name"), [("b.txt", "b.txt"), ("new/", "new/a.txt")])
def test_a_file_goes_into_a_folder_only_after_a_slash(jobs, tmp_path, destination, name):
    jobs.write({"a.txt": "tide"})

    extract_tar(io.BytesIO(as_tar(tmp_path / "a.txt")), f"{tmp_path}/to/{destination}")

    assert files_in(tmp_path / "to") == {name: "tide"}


def test_a_copy_cut_short_leaves_no_half_file_and_no_marker(jobs, tmp_path):
    jobs.write(FILES)

    with pytest.raises(tarfile.TarError):
        extract_tar(io.BytesIO(as_tar(tmp_path / "from")[:50_000]), str(tmp_path / "to"))

    assert files_in(tmp_path / "to") == {"a b/é: [1].txt": "tide"}


@pytest.mark.parametrize(("name", "kind"), [("../up", tarfile.REGTYPE), ("link", tarfile.SYMTYPE)])
def test_nothing_is_written_outside_the_destination(tmp_path, name, kind):
    entry, stream = tarfile.TarInfo(name), io.BytesIO()
    entry.type = kind
    with tarfile.open(fileobj=stream, mode="w") as archive:
        archive.addfile(entry)

    with pytest.raises(OSError, match="refusing to write"):
        extract_tar(io.BytesIO(stream.getvalue()), f"{tmp_path}/to/")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("pattern", ["*", "*/*.txt", "**/*.txt", "a*", "a/*", "*/_hidden"])
def test_a_glob_gives_the_files_that_an_input_would_have(jobs, tmp_path, pattern):
    names = ("a.txt", "a/b.txt", "a/b/c.txt", "a/_hidden", "a-b/c.log", "_temporary/d.txt")
    jobs.write({name: name for name in names})

    write_matching_tar(f"{tmp_path}/{pattern}", stream := io.BytesIO())

    with tarfile.open(fileobj=io.BytesIO(stream.getvalue())) as archive:
        found = [archive.extractfile(entry).read().decode() for entry in archive]
    listed = Storage(Mounts(str(tmp_path)), "here").list(pattern)
    assert found == [(tmp_path / file.path).read_text() for file in listed] != []
