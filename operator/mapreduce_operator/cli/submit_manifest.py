"""`submit` and `render` once the manifest is made, which `streaming` shares."""

from mapreduce_operator.api.manifest import Manifest
from mapreduce_operator.api.yaml_documents import as_yaml
from mapreduce_operator.cli.job_report import as_list, print_resource, report_change, wait_for
from mapreduce_operator.cli.options import Format
from mapreduce_operator.client.render import render
from mapreduce_operator.client.target import Target


def render_manifest(manifest: Manifest, namespace: str | None, output: Format | None) -> None:
    resources = render(
        manifest, Target(namespace).for_job(manifest.job.metadata).namespace
    ).resources
    if output is Format.JSON:
        print_resource(as_list(resources) if len(resources) > 1 else resources[0], output)
    else:
        print(as_yaml(*resources), end="")


def submit_manifest(
    manifest: Manifest, target: Target, output: Format | None, *, wait: bool, replace: bool = False
) -> None:
    from mapreduce_operator.client.cluster.submit import submit_to_cluster

    jobs = target.for_job(manifest.job.metadata).cluster()
    job, result = submit_to_cluster(jobs, manifest, replace)
    report_change(job, result, output, quietly=wait)
    if wait:
        wait_for(jobs.watch(job), output)
