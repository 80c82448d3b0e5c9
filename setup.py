"""Builds the C library with its Makefile, and links it into the extension."""

import os
import re
import subprocess
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext


class BuildWithLibrary(build_ext):  # type: ignore[misc]
    def build_extension(self, extension: Extension) -> None:
        folder = os.path.relpath(Path(self.build_temp, "library"))
        archive = f"{folder}/lib/libshmcoll.a"
        subprocess.run(["make", f"-j{os.cpu_count()}", "MPICC=", f"BUILD={folder}", archive], check=True)
        extension.extra_objects = extension.depends = [archive]
        super().build_extension(extension)


setup(
    version=re.findall(r'SHMCOLL_VERSION "(.*)"', Path("include/shmcoll.h").read_text())[0],
    cmdclass={"build_ext": BuildWithLibrary},
    ext_modules=[
        Extension(
            "shmcoll._core",
            sorted(map(str, Path("python/src").glob("*.c"))),
            include_dirs=["include"],
            libraries=["m", "dl", "pthread"],
            extra_compile_args=["-std=c23", "-D_GNU_SOURCE", "-fvisibility=hidden"],
            extra_link_args=["-Wl,--exclude-libs,ALL"],
        )
    ],
)
