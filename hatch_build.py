"""Compile the optional C modules. Without a compiler, the install goes on without them."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from setuptools import Distribution, Extension
from setuptools.errors import CCompilerError, ExecError, PlatformError

SOURCE_ROOT = "worker_image"
PACKAGES = ("mapreduce/shuffle", "mapreduce/formats")
"""Each one's `native/*.c` become its module `_native`."""


class CompiledModuleHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._folder = tempfile.TemporaryDirectory()
        for package in PACKAGES:
            home = Path(self.root, SOURCE_ROOT, package)
            try:
                module = compile_module(home / "native", Path(self._folder.name, package))
            except (CCompilerError, ExecError, PlatformError) as error:
                if os.getenv("MAPREDUCE_REQUIRE_COMPILED"):
                    raise
                self.app.display_warning(f"Jobs will be slower: {package} has no C module: {error}")
                continue
            if version == "editable":
                # A new file, because running processes have the old one mapped.
                staged = shutil.copy(module, home / f"new{module.name}")
                os.replace(staged, home / module.name)
            else:
                build_data["force_include"][str(module)] = f"{package}/{module.name}"
                build_data.update(pure_python=False, infer_tag=True)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._folder.cleanup()


def compile_module(sources: Path, folder: Path) -> Path:
    extension = Extension(
        "_native",
        sorted(map(str, sources.glob("*.c"))),
        extra_compile_args=["-std=gnu11", "-O2", "-g0", "-fvisibility=hidden"],
    )
    command = Distribution({"ext_modules": [extension]}).get_command_obj("build_ext")
    command.build_lib = command.build_temp = str(folder)
    command.ensure_finalized()
    command.run()
    return Path(command.get_ext_fullpath(extension.name))
