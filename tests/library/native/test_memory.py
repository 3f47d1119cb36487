import numpy as np
import pytest

from spanwatch.native.memory import aligned_zeros


@pytest.mark.parametrize("length", [0, 1, 1000, 1_000_000])
@pytest.mark.parametrize("dtype", [np.uint8, np.float64, np.dtype([("key", np.uint64), ("value", np.int32)])])
def test_an_array_is_writable_zeros_from_the_start_of_a_cache_line(length, dtype):
    array = aligned_zeros(length, dtype)
    assert (array.shape, array.dtype, array.flags.writeable) == ((length,), dtype, True)
    assert array.ctypes.data % 64 == 0
    assert not array.view(np.uint8).any()
