"""A rule of XLA's for a GPU that both a model's arithmetic and a trace must follow."""

_WARP = 32  # threads, which all run each side of a branch that any of them takes


def splits_a_warp(first_part: int) -> bool:
    """Of a concatenation along an inner axis, which XLA then stores rather than repeats.

    See HandleConcatenate in its gpu_hlo_cost_analysis.cc.
    """
    return first_part % _WARP != 0
