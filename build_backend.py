"""Setuptools' backend, which also asks for oneDNN where its package installs. No marker can name the C library."""

import platform
import sys

from setuptools import build_meta
from setuptools.build_meta import *  # noqa: F403

Settings = dict[str, str | list[str] | None] | None


def onednn_requirements() -> list[str]:
    is_packaged = (sys.platform, platform.machine(), platform.libc_ver()[0]) == ("linux", "x86_64", "glibc")
    return ["onednn-devel-cpu-gomp==2023.2.0"] if is_packaged else []


def get_requires_for_build_wheel(config_settings: Settings = None) -> list[str]:  # type: ignore[no-redef]
    return [*build_meta.get_requires_for_build_wheel(config_settings), *onednn_requirements()]


def get_requires_for_build_editable(config_settings: Settings = None) -> list[str]:  # type: ignore[no-redef]
    return [*build_meta.get_requires_for_build_editable(config_settings), *onednn_requirements()]
