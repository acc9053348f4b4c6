"""Where a curve bends."""

from covey.ops import Array, namespace


def find_knee(x: Array, y: Array) -> int:
    """The position of the point farthest below the chord between a curve's ends.

    Rescaling either axis does not move it. It is the first point if none lies below the chord.
    """
    xp = namespace(y)
    return int(xp.argmax((y[-1] - y[0]) * (x - x[0]) - (y - y[0]) * (x[-1] - x[0])))
