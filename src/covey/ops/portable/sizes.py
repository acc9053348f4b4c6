"""Where brute force is quickest."""

_FEWEST_TERMS = 2**17


def is_small(terms: int) -> bool:
    """Whether so many subtractions take less time than the array calls that would avoid them."""
    return terms < _FEWEST_TERMS
