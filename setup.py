"""Declare the packages and the Cython extensions. Other metadata is in pyproject.toml."""

import os
from pathlib import Path

from setuptools import Extension, find_packages, setup

KERNEL_DIRECTORY = Path("treecli/core/kernels")
PXD_FILES = [path.as_posix() for path in KERNEL_DIRECTORY.glob("*.pxd")]
# GCC and Clang flags that enable loop vectorization and unrolling without changing results.
COMPILER_FLAGS = (
    [] if os.name == "nt" else ["-O3", "-funroll-loops", "-fno-math-errno", "-fno-trapping-math"]
)

setup(
    packages=[*find_packages(include=["treecli*"]), "treecli.sample_data"],
    package_dir={"treecli": "treecli", "treecli.sample_data": "sample_data"},
    # optional=True: without a C compiler, the install succeeds and the kernels run as plain Python.
    ext_modules=[
        Extension(
            ".".join(path.with_suffix("").parts),
            [path.as_posix()],
            depends=PXD_FILES,
            extra_compile_args=COMPILER_FLAGS,
            optional=True,
        )
        for path in sorted(KERNEL_DIRECTORY.glob("*.py"))
        if path.stem != "__init__"
    ],
    options={"build_ext": {"parallel": True}},
)
