import numba
import numpy as np
import pytest

from spanwatch.native.allocation import empty, zeros

PAIR = np.dtype([("key", np.uint64), ("count", np.int8)], align=True)


@numba.njit
def both(shape, dtype):
    return empty(shape, dtype), zeros(shape, dtype)


@pytest.mark.parametrize("shape", [0, 5, (3, 0), (np.int32(2), 7), (2, 3, 4)])
@pytest.mark.parametrize("dtype", [np.dtype(np.bool_), PAIR])
def test_new_arrays_are_laid_out_as_numpys(shape, dtype):
    expected = np.zeros(shape, dtype)
    blank, zeroed = both(shape, dtype)
    for array in blank, zeroed:
        assert (array.shape, array.dtype, array.flags.c_contiguous) == (expected.shape, dtype, True)
    assert zeroed.tobytes() == expected.tobytes()


def test_an_array_too_large_for_memory_is_an_error():
    with pytest.raises(MemoryError):
        both(1 << 55, PAIR)
