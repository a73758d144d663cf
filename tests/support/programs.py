"""Tests that need a program skip without it, unless REQUIRE_PROGRAMS says that it must be there."""

import os
import shutil

import pytest


def missing(what):
    if os.environ.get("REQUIRE_PROGRAMS"):
        pytest.fail(f"needs {what}, and REQUIRE_PROGRAMS is set")
    pytest.skip(f"needs {what}")


def require(*programs):
    absent = [program for program in programs if not shutil.which(program)]
    if set(absent) & set(os.environ.get("EXCUSED_PROGRAMS", "").split()):
        pytest.skip(f"needs {', '.join(absent)}, which this machine cannot run")
    if absent:
        missing(", ".join(absent))
