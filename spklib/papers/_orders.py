"""The limit that the amount of training speech puts on the GMM order."""

from collections.abc import Sequence

from spklib._util import SpklibError
from spklib.corpus.protocol import MIN_FRAMES_PER_COMPONENT


def limit_orders(
    frame_count: float, orders: Sequence[int], default_orders: Sequence[int]
) -> list[int]:
    """Return the model orders to use. Only `default_orders` are reduced to fit `frame_count`.

    >>> limit_orders(500, [4, 16, 64], default_orders=[4, 16, 64])
    [4, 16]
    """
    max_order = int(frame_count / MIN_FRAMES_PER_COMPONENT)
    if max(orders) > max_order and list(orders) != list(default_orders):
        raise SpklibError(
            f"The order {max(orders)} cannot be met: {frame_count:.0f} frames of training speech "
            f"allow at most order={max_order}."
        )
    return [order for order in orders if order <= max_order] or [max_order]
