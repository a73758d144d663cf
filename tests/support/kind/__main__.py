"""A kind cluster with the operator, built from the working tree.

With MAPREDUCE_KIND set to its folder, the tests in tests/kind use it instead of making their own.
"""

import argparse
import os
import shlex
import shutil
import sys

import yaml

from tests.support.kind import image
from tests.support.kind.cluster import Cluster
from tests.support.kind.commands import PROGRAMS, REPOSITORY, CommandError, run
from tests.support.kind.installation import Installation
from tests.support.kind.space import Space

EXAMPLE = REPOSITORY / "examples" / "wordcount"


def up(cluster):
    """make the cluster, or bring its image and chart up to date"""
    if cluster.name in run("kind", "get", "clusters").split():
        if not image.is_loaded(cluster):
            sys.exit(
                f"The cluster {cluster.name} exists, but {cluster.folder} lacks its files.\n"
                "Set MAPREDUCE_KIND to their folder, or delete it and try again:\n"
                f"  kind delete cluster --name {cluster.name}"
            )
        print("Updating the image and the chart")
        image.refresh(cluster)
        Installation(cluster).install()
        Installation(cluster).restart()
    else:
        print(f"Building the image and starting the cluster {cluster.name}; this takes minutes")
        cluster.create()
        print("Installing the chart")
        Installation(cluster).install()
    print(f"export KUBECONFIG={cluster.kubeconfig} MAPREDUCE_KIND={cluster.folder}")


def demo(cluster):
    """do that, and run the word count example"""
    up(cluster)
    count_words(Space(cluster, "demo"))
    print(f"To delete it: {os.path.relpath(sys.executable)} -m {__package__} down")


def count_words(space):
    """Leaves the kubeconfig in this namespace, whose claim `data` the README's commands use."""
    space.cluster.kubectl("config", "set-context", "--current", f"--namespace={space.name}")
    shutil.copytree(EXAMPLE / "data" / "books", space.folder / "books", dirs_exist_ok=True)
    space.kubectl("delete", "mrj", "wordcount", "--ignore-not-found")
    [job] = space.submit(yaml.safe_load((EXAMPLE / "job.yaml").read_text()))
    counts = [line.split("\t") for line in job.wait().succeeded().lines]
    print(f"\n$ kubectl get mrj\n{space.kubectl('get', 'mrj')}")
    print(f"The commonest words in {job.output}:")
    for word, count in sorted(counts, key=lambda pair: -int(pair[1]))[:5]:
        print(f"{count:>6} {word}")
    print(f"\nTo use the cluster: export KUBECONFIG={shlex.quote(str(space.cluster.kubeconfig))}")


def down(cluster):
    """delete the cluster and its files"""
    cluster.delete()
    for folder in (cluster.shared, cluster.folder / "disks"):
        if folder.exists():
            shutil.rmtree(folder)


def main():
    parser = argparse.ArgumentParser(prog=f"python -m {__package__}", description=__doc__)
    commands = parser.add_subparsers(required=True)
    for command in (up, demo, down):
        commands.add_parser(command.__name__, help=command.__doc__).set_defaults(command=command)
    command = parser.parse_args().command
    if absent := [program for program in PROGRAMS if not shutil.which(program)]:
        sys.exit(f"This needs {', '.join(absent)} on the PATH.")
    try:
        command(Cluster(os.environ.get("MAPREDUCE_KIND", REPOSITORY / ".kind"), "mapreduce"))
    except CommandError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
