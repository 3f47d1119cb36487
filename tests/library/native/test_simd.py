import numba
import numpy as np

from spanwatch.native.simd import exp, load4, log, store4


@numba.njit
def logs_and_exponentials(positive, exponents):
    logs, exponentials = np.empty_like(positive), np.empty_like(exponents)
    for v in range(len(positive) // 4):
        store4(logs, v, log(load4(positive, v)))
        store4(exponentials, v, exp(load4(exponents, v)))
    return logs, exponentials


def test_log_and_exp_are_as_accurate_as_they_say():
    positive = np.geomspace(1e-30, 1e30, 400_000).astype(np.float32)
    positive[0] = 1
    exponents = np.linspace(-80, 80, 400_000).astype(np.float32)
    logs, exponentials = logs_and_exponentials(positive, exponents)
    assert logs[0] == 0
    np.testing.assert_allclose(logs, np.log(positive.astype(float)), atol=2e-4, rtol=0)
    np.testing.assert_allclose(exponentials, np.exp(exponents.astype(float)), rtol=1e-5)
