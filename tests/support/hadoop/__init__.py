"""Real Hadoop, from Maven Central: the judge of Streaming jobs, and the HDFS that tests use."""

import fcntl
import hashlib
import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

HERE = Path(__file__).parent
CACHE = Path(os.getenv("XDG_CACHE_HOME") or Path.home() / ".cache", "mapreduce-operator")
PROGRAMS = ("java", "javac", "mvn")


def _built_once(kind, sources, build):
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
    folder = CACHE / f"hadoop-{kind}-{digest[:12]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            partial = folder.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            subprocess.run(build(partial), check=True)
            partial.rename(folder)
    return folder


@cache
def jars():
    pom = HERE / "pom.xml"
    fetch = ["mvn", "--quiet", "--batch-mode", "--file", pom, "dependency:copy-dependencies"]
    return _built_once("jars", [pom], lambda folder: [*fetch, f"-DoutputDirectory={folder}"])


def classpath():
    return f"{jars()}/*"


@cache
def classes():
    """The Java programs in this folder, compiled."""
    sources = sorted(HERE.glob("*.java"))
    javac = ["javac", "-nowarn", "-proc:none", "-cp", classpath()]
    return _built_once("classes", sources, lambda folder: [*javac, "-d", folder, *sources])


def java(program, *arguments):
    """The command that runs one of those programs. They are short, so they compile lightly."""
    options = ["-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
    options += ["-Djava.net.preferIPv4Stack=true", "--add-opens=java.base/java.lang=ALL-UNNAMED"]
    return [
        "java",
        *options,
        "-cp",
        f"{HERE}:{classes()}:{classpath()}",
        program,
        *map(str, arguments),
    ]
