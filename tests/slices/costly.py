"""Code for costly jobs, which notes each call in a file, and what tests ask of that file."""

import textwrap
from collections import Counter

PRELUDE = """
import os, time
from mapreduce import task

FOLDER = {folder!r}

def pay(record, seconds=0.02):
    time.sleep(seconds)
    with open(FOLDER + "/calls", "a") as file:
        file.write(f"{{os.getpid()}} {{record}}\\n")

def exists(name):
    return os.path.exists(f"{{FOLDER}}/{{name}}")

def first_time(name):
    try:
        os.mkdir(f"{{FOLDER}}/{{name}}")
    except FileExistsError:
        return False
    return True
"""


def costly(jobs, code):
    return PRELUDE.format(folder=str(jobs.folder)) + textwrap.dedent(code)


def _calls(jobs):
    path = jobs.folder / "calls"
    return [line.split(" ", 1) for line in path.read_text().splitlines()] if path.exists() else []


def calls(jobs, prefix=""):
    return Counter(record for _, record in _calls(jobs) if record.startswith(prefix))


def repeated(jobs, prefix=""):
    return {record for record, times in calls(jobs, prefix).items() if times > 1}


def processes(jobs, prefix=""):
    return {pid for pid, record in _calls(jobs) if record.startswith(prefix)}


def numbers(count):
    return "".join(f"{n}\n" for n in range(count))
