"""`mapreduce streaming`: a Hadoop Streaming command line, turned into a job."""

from pathlib import Path
from typing import Annotated

import typer

from mapreduce_operator.cli import options
from mapreduce_operator.client.terminal import say

# Any short flag here would also be found inside Hadoop's own, such as the -o in -output.
CONTEXT_SETTINGS = {"ignore_unknown_options": True, "help_option_names": ["--help"]}


def streaming(
    invocation: typer.Context,
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="HADOOP_OPTIONS...",
            help="-input, -output, -mapper, -reducer, -files, -D and the rest.",
        ),
    ],
    submit: Annotated[
        bool, typer.Option("--submit", help="Run on a cluster, and wait unless -background.")
    ] = False,
    render: Annotated[bool, typer.Option("--render", help="Only print the manifest.")] = False,
    workers: options.WorkerCount = None,
    volume: options.VolumeFolders = None,
    cache: options.CachePath = None,
    image: Annotated[
        str | None, typer.Option("--image", metavar="IMAGE", help="The workers' image.")
    ] = None,
    hadoop_config: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The ConfigMap with the site's XML files, on a cluster."),
    ] = None,
    namespace: Annotated[
        str | None,
        typer.Option("--namespace", metavar="NAME", help="By default, the context's namespace."),
    ] = None,
    context: options.KubeContext = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Run a Hadoop Streaming command line on this machine, or on a cluster."""
    from mapreduce_operator.cli.streaming.arguments import parse_arguments
    from mapreduce_operator.cli.streaming.translation import Translation
    from mapreduce_operator.client.with_cache import with_cache

    if submit and render:
        raise typer.BadParameter("give --submit or --render, not both")
    arguments = parse_arguments(words)
    translation = Translation(arguments, Path.cwd(), for_cluster=submit or render)
    config = {"name": hadoop_config} if hadoop_config else None
    manifest = translation.manifest({"count": workers, "image": image, "hadoopConfig": config})
    manifest = with_cache(manifest, cache, is_local=not (submit or render))
    for note in translation.notes:
        say(f"note: {note}")
    if not (submit or render):
        from mapreduce_operator.cli.run_manifest import run_manifest
        from mapreduce_operator.client.run_locally import RunSettings

        settings = RunSettings(options.as_volumes(volume), workers)
        run_manifest(manifest, settings, arguments.format, invocation.obj)

    from mapreduce_operator.cli.submit_manifest import render_manifest, submit_manifest
    from mapreduce_operator.client.target import Target

    if render:
        render_manifest(manifest, namespace, arguments.format)
        return
    translation.require_shared_paths()
    target, wait = Target(namespace, context, kubeconfig), not arguments.has("background")
    submit_manifest(manifest, target, arguments.format, wait=wait)
