"""A token's role says where in its segment it stands: the B, I, L and U of BILU tagging.

Counts, corrections, scores and posteriors all come as four numbers, one for each role: one SIMD vector.
"""

from spanwatch.native.jit import kernel

FIRST, MIDDLE, LAST, ONLY, ROLES = range(5)


@kernel(inline=True)
def role_of(position: int, length: int) -> int:
    """The role of the token at `position`, counted from 0, in a segment of this length."""
    if length == 1:
        return ONLY
    if position == 0:
        return FIRST
    return LAST if position == length - 1 else MIDDLE
