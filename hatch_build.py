"""Compile the shuffle's optional C module. Without a compiler, the install goes on without it."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from setuptools import Distribution, Extension
from setuptools.errors import CCompilerError, ExecError, PlatformError

SHUFFLE = Path("worker_image/mapreduce/shuffle")


class CompiledModuleHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._folder = tempfile.TemporaryDirectory()
        shuffle = Path(self.root, SHUFFLE)
        try:
            module = compile_module(shuffle / "native", Path(self._folder.name))
        except (CCompilerError, ExecError, PlatformError) as error:
            if os.getenv("MAPREDUCE_REQUIRE_COMPILED"):
                raise
            self.app.display_warning(f"Jobs will be slower: the C module did not compile: {error}")
            return
        if version == "editable":
            # A new file, because running processes have the old one mapped.
            staged = shutil.copy(module, shuffle / f"new{module.name}")
            os.replace(staged, shuffle / module.name)
        else:
            build_data["force_include"][str(module)] = f"mapreduce/shuffle/{module.name}"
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
