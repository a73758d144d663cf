"""A package index of tiny wheels, for `code.requirements`."""

import functools
import http.server
import threading
import zipfile
from contextlib import contextmanager

USES_PACKAGES = (
    "import greeting, punctuation\ndef mapper(k, v): yield greeting.VERSION, punctuation.VERSION"
)


def add_wheel(index, name, version, *needs):
    (index / name).mkdir(parents=True, exist_ok=True)
    info = f"{name}-{version}.dist-info"
    metadata = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {n}" for n in needs)]
    with zipfile.ZipFile(index / name / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", f"VERSION = {version!r}")
        wheel.writestr(f"{info}/METADATA", "\n".join(["Metadata-Version: 2.1", *metadata, ""]))
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")


def make_index(folder):
    add_wheel(folder, "greeting", "1.0", "punctuation")
    add_wheel(folder, "greeting", "2.0", "punctuation")
    add_wheel(folder, "punctuation", "0.3")
    return folder


@contextmanager
def serving(index, address="127.0.0.1"):
    """Gives the index's URL."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=index)
    with http.server.ThreadingHTTPServer((address, 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://{address}:{server.server_port}"
        finally:
            server.shutdown()
