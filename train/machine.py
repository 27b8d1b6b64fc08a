"""Getting the most out of the machine that trains."""

import contextlib
import ctypes
import platform
from collections.abc import Iterator

import cv2
import torch

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # glibc's malloc.h
_KEEP_FREED_BYTES = 1 << 30


def mixed_precision(device: torch.device) -> torch.autocast:
    # Only in hardware: emulated bf16 is slower than float32.
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


@contextlib.contextmanager
def tuned_for_training() -> Iterator[None]:
    if platform.libc_ver()[0] == "glibc":
        # Otherwise each step returns its activations to the kernel and faults them in again.
        for setting in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(setting, _KEEP_FREED_BYTES)
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)  # views are too small to share out, and PyTorch needs the cores
    try:
        yield
    finally:
        cv2.setNumThreads(threads)
