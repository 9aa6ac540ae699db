"""Groups: the lines, units or batches of one table, each of which is a series of its own.

A group is known by its key, which all spellings of its name share. A table without groups is the
one group None, so that the same code serves both.
"""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from imrelm.data.spelling import category_key

Key = str | None

MOST_GROUPS = 100  # Whose history a model keeps. More could run at once, but in a larger file.


def keys_of(names: NDArray) -> NDArray:
    """Return the key of each name, or "" for a gap."""
    known = {name: category_key(name or "") for name in set(names.tolist())}
    return np.array([known[name] for name in names.tolist()], dtype=object)


def by_group(keys: NDArray | None, count: int) -> dict[Key, NDArray]:
    """Return the places of each group's members, with the groups in the order of their first."""
    if keys is None:
        return {None: np.arange(count)}
    places = defaultdict[Key, list[int]](list)
    for place, key in enumerate(keys.tolist()):
        places[key].append(place)
    return {key: np.array(own) for key, own in places.items()}
