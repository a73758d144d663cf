"""The addresses of the status page, and what each template is given."""

from collections.abc import Callable
from functools import partial
from itertools import chain, islice
from typing import Any

from flask import Flask, Response, abort, render_template, request, url_for

from mapreduce_operator.client.job_analysis import JobAnalysis
from mapreduce_operator.client.job_source import FoundJob, JobSource, LogFilter
from mapreduce_operator.client.step_table import step_rows, used_columns
from mapreduce_operator.ui import charts
from mapreduce_operator.ui.colour_codes import without_codes
from mapreduce_operator.ui.log_tail import LogTail
from mapreduce_operator.ui.shown_attempts import SELECTIONS, attempts_of
from mapreduce_operator.ui.shown_steps import StageNames, steps_of
from mapreduce_operator.ui.spec_summary import spec_summary
from mapreduce_operator.ui.timeline import timeline
from mapreduce_operator.ui.timeline_steps import with_steps

# Each pod's log is a request to the cluster.
MOST_PODS_READ = 50


def job_url(page: str, job: FoundJob, **query: str | None) -> str:
    given: dict[str, Any] = {name: value for name, value in query.items() if value}
    return url_for(page, namespace=job.namespace or None, key=job.key, **given)


class Pages:
    def __init__(self, local: JobSource, cluster: JobSource | None) -> None:
        self._local, self._cluster = local, cluster

    def add_to(self, app: Flask) -> None:
        app.add_url_rule("/", view_func=self.index)
        app.add_url_rule("/cluster/", view_func=self.cluster)
        views: dict[str, Callable[..., str | Response]] = {
            "": self.job,
            "attempts": self.attempts,
            "log": self.log,
            "log.txt": self.whole_log,
        }
        for ending, view in views.items():
            app.add_url_rule(f"/cluster/<namespace>/<key>/{ending}", view_func=view)
            app.add_url_rule(f"/local/<key>/{ending}", view_func=view)

    def index(self) -> str:
        """The browser asks for the cluster's jobs apart, so a slow cluster holds nothing up."""
        # Not by their last change, or running jobs would keep trading places.
        runs = sorted(self._local.jobs(), key=lambda job: (job.created, job.key), reverse=True)
        return render_template("index.html", local=self._local, runs=runs, cluster=self._cluster)

    def cluster(self) -> str:
        cluster = self._connected()
        return render_template("cluster.html", cluster=cluster, jobs=cluster.jobs())

    def job(self, key: str, namespace: str = "") -> str:
        _, job = self._find(key, namespace)
        analysis = JobAnalysis(job)
        status, history = job.status, analysis.history
        attempts, stages = attempts_of(job, history), StageNames(status, history)
        by_worker = timeline(attempts, status.failures, history)
        if by_worker and stages.by_number:
            by_worker = with_steps(by_worker, status, history.stages, charts.TimeAxis.of(history))
        return render_template(
            "job.html",
            job=job,
            analysis=analysis,
            spec_summary=spec_summary(job),
            running=list(filter(SELECTIONS["running"], attempts)),
            rates=charts.rates(analysis),
            partitions=charts.partitions(analysis),
            timeline=by_worker,
            steps=steps_of(status),
            columns=used_columns(step_rows(status)),
            stages=stages,
        )

    def attempts(self, key: str, namespace: str = "") -> str:
        _, job = self._find(key, namespace)
        history, chosen = JobAnalysis(job).history, request.args.get("show", "all")
        if chosen not in SELECTIONS:
            abort(400, f"show is one of {', '.join(SELECTIONS)}, not {chosen!r}")
        attempts = attempts_of(job, history)
        lists = {name: list(filter(takes, attempts)) for name, takes in SELECTIONS.items()}
        dropped = history.spans_dropped
        return render_template(
            "attempts.html", job=job, lists=lists, chosen=chosen, dropped=dropped
        )

    def log(self, key: str, namespace: str = "") -> str:
        source, job = self._find(key, namespace)
        task, worker = _log_query()
        page = partial(render_template, "log.html", job=job, task=task, worker=worker)
        try:
            wanted = LogFilter(task, worker)
        except ValueError as error:
            return page(hint=str(error))
        too_many = namespace and not worker and job.status.workers.ready > MOST_PODS_READ
        tail, problem = LogTail(), ""
        if too_many:
            problem = "This job has too many pods to read at once. Choose a worker."
        else:
            try:
                tail = LogTail.read(source, job, wanted)
            except OSError as error:
                # One who may not read pods' logs can still see the failures in the status.
                problem = f"The log cannot be read: {error}"
        failures = list(filter(wanted.takes_failure, job.status.failures))
        stages = StageNames(job.status, JobAnalysis(job).history)
        return page(hint="", tail=tail, problem=problem, failures=failures, stages=stages)

    def whole_log(self, key: str, namespace: str = "") -> Response:
        source, job = self._find(key, namespace)
        try:
            lines = source.log_lines(job, LogFilter(*_log_query()))
        except ValueError as error:
            abort(400, str(error))
        # Read before the answer begins, while a refusal can still be shown as one.
        first = list(islice(lines, 1))
        text = (f"{without_codes(line)}\n" for line in chain(first, lines))
        return Response(text, mimetype="text/plain")

    def _connected(self) -> JobSource:
        return self._cluster or abort(404, "This page was started without a cluster.")

    def _find(self, key: str, namespace: str) -> tuple[JobSource, FoundJob]:
        source = self._connected() if namespace else self._local
        where = f"in namespace {namespace}" if namespace else "on this machine"
        return source, source.find(key, namespace) or abort(404, f"There is no job {key} {where}.")


def _log_query() -> tuple[str, str]:
    return request.args.get("task", "").strip(), request.args.get("worker", "").strip()
