"""Tunes memory for the whole process. That is for a program's entry points to do, never for the library."""

import gc

_LARGE_BLOCK_BYTES = 16 << 20


def tune_for_batches() -> None:
    """Call once, when the process starts."""
    # Imports and batches make many objects and few cycles, so collecting at every 700th is wasted.
    gc.set_threshold(100_000)
    # glibc gives freed memory back to the system, unless it has once seen a larger block freed (mallopt(3)).
    # Sparing temporary arrays their page faults makes five-minute frames a tenth faster.
    bytes(_LARGE_BLOCK_BYTES)


def freeze_loaded_objects() -> None:
    """Call once kernels are loaded, or each garbage collection walks all that numba has imported."""
    gc.freeze()
