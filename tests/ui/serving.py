"""`mapreduce ui`, as a user starts it."""

import contextlib
import os
import re
import subprocess
from urllib.request import ProxyHandler, Request, build_opener

from mapreduce_operator.local.run_folder import RunFolder
from tests.support.jobs import MAPREDUCE


@contextlib.contextmanager
def serving(*flags, **environment):
    """Gives the page's address, without the last slash."""
    with subprocess.Popen(
        [*MAPREDUCE, "ui", "--port", "0", *flags],
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | environment,
    ) as process:
        try:
            yield re.search(r"(http://\S+)/", process.stdout.readline())[1]
        finally:
            process.terminate()


def latest_run(site, name):
    """The address of its page."""
    folder = next(each for each in RunFolder.all() if each.path.name.startswith(f"{name}-"))
    return f"{site}/local/{folder.path.name}/"


def fetch(address, **headers):
    with build_opener(ProxyHandler({})).open(Request(address, headers=headers)) as answer:
        return answer.read().decode()
