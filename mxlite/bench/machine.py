"""Describing the software, processor and settings that a run depends on."""

import contextlib
import os
import platform
import re
from pathlib import Path
from typing import Any

import numpy as np

import mxlite
from mxlite import _core
from mxlite._runtime import config
from mxlite._support.control_groups import cpu_quota

# The features that decide which kernels run, as Linux names them on x86-64 and Arm.
_FEATURES = re.compile(r"sse4_2|avx2?|fma|f16c|avx512(f|bw|dq|vl|_bf16|_fp16|_vnni)|avx_vnni|amx_\w+|asimd|sve2?|bf16")
_VARIABLE_PREFIXES = ("MXLITE_", "MXNET_", "OMP_", "GOMP_", "ONEDNN_", "DNNL_", "OPENBLAS_")


def _cpu_fields() -> dict[str, str]:
    try:
        first, _, _ = Path("/proc/cpuinfo").read_text("utf-8").partition("\n\n")
    except OSError:
        return {}
    return {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in first.splitlines())}


def seconds_waited() -> dict[str, float]:
    """Return how long each of our threads has been ready to run but without a CPU. Only Linux tells."""
    waited = {}
    with contextlib.suppress(OSError):
        for thread in os.listdir("/proc/self/task"):
            with open(f"/proc/self/task/{thread}/schedstat", "rb", buffering=0) as file:
                waited[thread] = int(file.read().split()[1]) / 1e9
    return waited


def describe_machine() -> dict[str, Any]:
    """Return facts that JSON can hold. None stands for something absent."""
    cpu = _cpu_fields()
    return {
        "mxlite": mxlite.__version__,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "onednn": _core.onednn.version if _core.onednn.available else None,
        "system": platform.platform(),
        "cpu": cpu.get("model name") or platform.processor() or platform.machine(),
        "cpu_features": list(filter(_FEATURES.fullmatch, cpu.get("flags", cpu.get("Features", "")).split())),
        "cpus": len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(),
        "cpu_quota": cpu_quota(),
        "threads": mxlite.get_num_threads(),
        "loops_isa": _core.active_isa(),
        "backends": list(config.available_backends()),
        "settings": {name: value for name, value in config.settings()._asdict().items() if name != "explaining"},
        "environment": {name: os.environ[name] for name in sorted(os.environ) if name.startswith(_VARIABLE_PREFIXES)},
    }
