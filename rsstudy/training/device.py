"""Chooses the device and the precision from the hardware that is present."""

import ctypes
import os
import platform
import sys
from dataclasses import dataclass
from pathlib import Path

import torch

from rsstudy.errors import unknown

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str

    def autocast(self) -> torch.autocast:
        # A weight first cast without gradients must not be reused where it needs them.
        enabled = self.precision == "bfloat16"
        return torch.autocast(self.device.type, torch.bfloat16, enabled, cache_enabled=False)

    def describe(self) -> dict[str, str | int]:
        return {
            "device": self.device.type,
            "name": torch.cuda.get_device_name() if self.device.type == "cuda" else _cpu_name(),
            "precision": self.precision,
            "threads": torch.get_num_threads(),
        }


def choose_hardware(precision: str = "auto") -> Hardware:
    """CUDA, else MPS, else the CPU, unless `RSSTUDY_DEVICE` names one. Also tunes this process."""
    offered = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    present = [name for name, available in offered.items() if available] + ["cpu"]
    kind = os.environ.get("RSSTUDY_DEVICE") or present[0]
    if kind not in present:
        raise unknown("RSSTUDY_DEVICE", kind, present)
    if kind == "cuda":
        torch.backends.cudnn.deterministic = True
    elif kind == "cpu":
        _reuse_freed_memory()
    if precision == "auto":
        precision = "bfloat16" if _bfloat16_gains(kind) else "float32"
    return Hardware(torch.device(kind), precision)


def peak_memory_mb() -> int | None:
    """The most memory that this process has held so far, where the system tells."""
    if sys.platform == "win32":
        return None
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak // (2**20 if sys.platform == "darwin" else 2**10)


def release_freed_memory() -> None:
    """Between runs: what one left in scattered pieces, the next would add to and not reuse."""
    if libc := _glibc():
        libc.malloc_trim(0)


def _bfloat16_gains(kind: str) -> bool:
    """Only native instructions count: emulated bfloat16 is slower than float32."""
    if kind == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return kind == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())


def _reuse_freed_memory() -> None:
    # glibc hands each large tensor back to the kernel, and every step then faults it in again.
    if libc := _glibc():
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)


def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL("libc.so.6") if platform.libc_ver()[0] == "glibc" else None


def _cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return (
        f"{models[0] if models else platform.machine()} ({torch.backends.cpu.get_cpu_capability()})"
    )
