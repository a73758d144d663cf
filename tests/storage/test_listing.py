import os

import pytest

from mapreduce.errors import JobError
from mapreduce.storage import stores

ODD = "odd [1]: é?#%20+.txt"
FILES = ["a.txt", "b.csv", "logs/2024/d.txt", "logs/c.txt", "logs2/e.txt", ODD]
HIDDEN = ["_SUCCESS", ".f.txt", "_temporary/g.txt", "logs/.git/h.txt", "logs/_skipped/i.txt"]
MATCHES = {
    "": FILES,
    "/": FILES,
    "/**": FILES,
    "/*": FILES,
    "/a.txt": ["a.txt"],
    "/logs": ["logs/2024/d.txt", "logs/c.txt"],
    "/*.txt": ["a.txt", ODD],
    "/*/*.txt": ["logs/c.txt", "logs2/e.txt"],
    "/logs*/2*": ["logs/2024/d.txt"],
    "/**/*.txt": [name for name in FILES if name.endswith(".txt")],
    "/logs/**.txt": ["logs/2024/d.txt", "logs/c.txt"],
    "/**/2024/*": ["logs/2024/d.txt"],
    f"/{ODD}": [ODD],
    "/odd [1]*": [ODD],
    "/[ab].*": [],
    "/?.txt": [],
    "/missing": [],
    "/a.txt/below": [],
    "/_SUCCESS": ["_SUCCESS"],
    "/*/_skipped": ["logs/_skipped/i.txt"],
}


def test_files_folders_and_globs(storage, folder):
    folder.write({name: name.encode() for name in FILES + HIDDEN})
    for pattern, names in MATCHES.items():
        found = [(file.path, file.size) for file in storage.list(folder.path + pattern)]
        assert found == [(f"{folder.path}/{name}", len(name.encode())) for name in names], pattern


def test_plain_paths_start_from_the_base(storage, claim):
    claim.write({"a.txt": b"a"})
    for path, name in {
        "claim": "claim/a.txt",
        "*/a.txt": "claim/a.txt",
        "./claim/../claim/*": "./claim/../claim/a.txt",
        str(claim.root): f"{claim.root}/a.txt",
    }.items():
        (file,) = storage.list(path)
        with storage.open(file) as source:
            assert (file.path, file.nodes, source.read()) == (name, (), b"a")


@pytest.mark.parametrize("path", ["out", "out/secret", "out/*", "", "**/secret"])
def test_a_link_may_not_lead_out_of_a_nodes_root(storage, node, claim, path):
    claim.write({"secret": b"s"})
    node.write({"a": b"a"})
    (node.root / "out").symlink_to("../claim")
    with pytest.raises(JobError, match=r"node:///srv/out.* leads out of node:///srv"):
        storage.list(f"node:///srv/{path}")


def test_a_link_within_the_root_is_followed_until_it_is_pointed_out(storage, node, claim):
    claim.write({"secret": b"s"})
    node.write({"a": b"a"})
    link = node.root / "link"
    link.symlink_to("a")
    _, file = storage.list("node:///srv")
    assert file.nodes == ("here",) and storage.read_for_peer(file, 0, 1) == b"a"
    link.unlink()
    link.symlink_to(claim.root / "secret")
    with pytest.raises(JobError, match="leads out"):
        storage.open(file)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: path.symlink_to("nowhere"), "data/odd is a link that leads nowhere"),
        (lambda path: path.symlink_to("."), "data/odd/ is a link to a folder that holds it"),
        (os.mkfifo, "data/odd is not a regular file"),
        (lambda path: path.with_name(os.fsdecode(b"\xff")).touch(), "is not UTF-8"),
    ],
)
def test_what_cannot_be_read_is_never_left_out_in_silence(storage, claim, make, message):
    claim.write({"a": b"a"})
    make(claim.root / "odd")
    with pytest.raises(JobError, match=message):
        storage.list("pvc://data")


@pytest.mark.parametrize(
    ("path", "message"),
    [("pvc://other/a", "claim other is not mounted"), ("node:///srv2/a", "not under a folder")],
)
def test_what_is_not_mounted_is_named(storage, path, message):
    with pytest.raises(JobError, match=message):
        storage.list(path)


def test_only_the_newest_of_very_many_files_are_opened(storage, claim, monkeypatch):
    monkeypatch.setattr(stores, "MAX_HASHED_FILES", 1)
    claim.write(dict.fromkeys("abc", b"x"))
    for name, time in zip("abc", (9, 10, 8), strict=True):
        os.utime(claim.root / name, (time, time))
    assert [bool(file.edges_hash) for file in storage.list("pvc://data")] == [False, True, False]


@pytest.mark.parametrize(
    ("source", "output", "expected"),
    [
        ("pvc://data/in", "pvc://data/in/", True),
        ("pvc://data", "pvc://data/out", True),
        ("pvc://data/out/*.txt", "pvc://data/out", True),
        ("pvc://data/**/*.txt", "pvc://data/out", True),
        ("pvc://data/o*", "pvc://data/out/below", True),
        ("claim/in", "pvc://data/in/out", True),
        ("link/in", "claim/x/../in", True),
        ("*", "out", True),
        ("s3://b/in", "s3://b", True),
        ("s3://b/*", "s3://b/out", True),
        ("pvc://elsewhere/in", "pvc://elsewhere/in/out", True),
        ("pvc://data/*.txt", "pvc://data/out", False),
        ("pvc://data/in", "pvc://data/in2", False),
        ("*.txt", "out", False),
        ("s3://b/in", "s3://b2/in", False),
        ("node:///other/in", "pvc://data/in", False),
    ],
)
def test_overlap(storage, tmp_path, source, output, expected):
    (tmp_path / "link").symlink_to("claim")
    assert storage.overlaps(source, output) == expected
