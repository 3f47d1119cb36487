"""Kernels give the results of the same functions in plain Python, however they call each other."""

import numba
import numpy as np
import pytest

from spanwatch.native.compiler import Callee, Entry

OPTIONS = {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def clipped(values, limit):
    total = 0
    while limit > 0:  # An argument that changes, beside one that does not.
        limit -= 1
        total += min(values[limit], 9)
    return total


def test_a_callee_is_compiled_once_for_all_constants_and_callers():
    step = Callee(clipped, _nrt=False, **OPTIONS)
    middle = Entry(lambda values: step(values, 1) + step(values, 2), _nrt=False, **OPTIONS)
    outer = Entry(lambda values: middle(values) * step(values, 3), _nrt=False, **OPTIONS)
    values = np.array([4, 20, 7])
    assert middle(values) == clipped(values, 1) + clipped(values, 2)
    assert outer(values) == middle(values) * clipped(values, 3)
    assert len(step.signatures) == 1


def test_an_error_in_a_callee_reaches_python():
    def refuse(number):
        if number < 0:
            raise ValueError("negative")
        return number

    callee = Callee(refuse, _nrt=False, **OPTIONS)
    entry = Entry(lambda number: callee(number) + 1, _nrt=False, **OPTIONS)
    assert entry(1) == 2
    with pytest.raises(ValueError, match="negative"):
        entry(-1)


def test_a_programs_own_numba_code_shares_functions_with_kernels():
    def ones(length):
        return np.ones(length, np.int16)

    callee = Callee(ones, _nrt=True, **OPTIONS)
    assert Entry(lambda length: callee(length), _nrt=True, **OPTIONS)(2).tolist() == [1, 1]
    assert numba.njit(lambda length: callee(length) + np.ones(length, np.int16))(2).tolist() == [2, 2]
