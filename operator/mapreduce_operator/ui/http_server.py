"""Serves the status page on loopback. It only reads, and with the user's own credentials."""

import logging
import socket
from importlib.resources import files

from flask import Flask, Response, render_template, send_file
from jinja2 import StrictUndefined
from waitress.server import create_server
from werkzeug.exceptions import HTTPException, SecurityError

from mapreduce_operator.client import step_table, units
from mapreduce_operator.client.job_analysis import JobAnalysis, alike_failures, failure_title
from mapreduce_operator.client.job_source import JobSource
from mapreduce_operator.ui.colour_codes import without_codes
from mapreduce_operator.ui.pages import Pages, job_url

LOOPBACK = "127.0.0.1"
# A site whose name has been pointed at loopback still sends that name as the Host.
OWN_NAMES = [LOOPBACK, "localhost"]
HEADERS = {
    # Plotly writes its styles into the page.
    "Content-Security-Policy": (
        "default-src 'self'; style-src 'self' 'unsafe-inline'; base-uri 'none'; "
        "form-action 'self'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def serve(local: JobSource, cluster: JobSource | None, port: int) -> None:
    """Until Ctrl-C."""
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise OSError(f"{error.strerror}: choose another --port, or 0 for a free one") from None
    # A browser opens several connections at once, which is no cause for a warning.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    server = create_server(make_app(local, cluster), sockets=[listener], threads=16)
    print(f"The status page is at http://{LOOPBACK}:{listener.getsockname()[1]}/", flush=True)
    server.run()


def make_app(local: JobSource, cluster: JobSource | None) -> Flask:
    app = Flask(__name__)
    app.config["TRUSTED_HOSTS"] = OWN_NAMES
    app.jinja_options = {
        "undefined": StrictUndefined,
        "finalize": without_codes,
        "trim_blocks": True,
        "lstrip_blocks": True,
    }
    app.jinja_env.globals.update(
        job_url=job_url,
        analysis_of=JobAnalysis,
        heavy_key_size=step_table.heavy_key_size,
        operation_counts=step_table.operation_counts,
        slow_task=step_table.slow_task,
        SLOW_TASK=units.SLOW_TASK,
    )
    app.jinja_env.filters.update(
        size=units.size,
        duration=units.duration,
        counted=units.counted,
        cache_use=units.cache_use,
        number="{:,}".format,
        percent="{:.0%}".format,
        failure_title=failure_title,
        alike_failures=alike_failures,
    )
    Pages(local, cluster).add_to(app)
    app.add_url_rule("/plotly.min.js", "plotly", _plotly)
    app.register_error_handler(SecurityError, _foreign_host)
    app.register_error_handler(HTTPException, _refusal)
    app.register_error_handler(OSError, _unreadable)
    app.after_request(_with_headers)
    return app


def _plotly() -> Response:
    return send_file(str(files("plotly") / "package_data" / "plotly.min.js"))


def _foreign_host(_: SecurityError) -> Response:
    text = f"This page answers only to {' and '.join(OWN_NAMES)}.\n"
    return Response(text, 400, mimetype="text/plain")


def _refusal(error: HTTPException) -> tuple[str, int]:
    page = render_template("problem.html", title=error.name, cause=error.description)
    return page, error.code or 500


def _unreadable(error: OSError) -> tuple[str, int]:
    return render_template("problem.html", title="Cannot be read", cause=str(error)), 502


def _with_headers(response: Response) -> Response:
    response.headers.update(HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response
