"""What this process has open. Earlier tests' sockets close at any time, so totals prove nothing."""

import os
from pathlib import Path


def open_files_in(folder):
    """Removed files included."""
    targets = (Path(os.path.realpath(link)) for link in Path("/dev/fd").iterdir())
    return [target for target in targets if target.is_relative_to(folder.resolve())]
