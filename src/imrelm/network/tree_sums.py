"""The compiled loops that evaluate oblivious trees. Results go into the last, zeroed, arguments."""

from numpy.typing import NDArray

from imrelm.linalg.compiler import compiled


@compiled
def rank_columns(values: NDArray, edges: NDArray, counts: NDArray, ranks: NDArray) -> None:
    """Count for each value the edges of its column that it is above, by bisection.

    A column has so many rising edges as `counts` says, and then infinities up to 255.
    """
    for column in range(len(values)):
        for bit in range(7, -1, -1):
            step = 1 << bit
            for row in range(values.shape[1] if step <= counts[column] else 0):
                rank = ranks[column, row]
                above = values[column, row] > edges[column, rank + step - 1]
                ranks[column, row] = rank + step * above


@compiled
def add_trees(
    ranks: NDArray,
    columns: NDArray,
    cuts: NDArray,
    firsts: NDArray,
    values: NDArray,
    leaves: NDArray,
    sums: NDArray,
) -> None:
    """Add up each row's values, five trees at a time to pass over the sums less often."""
    rows, outputs = sums.shape
    for tree in range(0, len(firsts), 5):
        for k in range(5):
            leaf = leaves[k]
            for level in range(columns.shape[1]):
                own, cut = ranks[columns[tree + k, level]], cuts[tree + k, level]
                for row in range(len(leaf)):
                    leaf[row] = (2 * leaf[row] if level else 0) + (own[row] > cut)
        A, B, C = values[firsts[tree] :], values[firsts[tree + 1] :], values[firsts[tree + 2] :]
        D, E = values[firsts[tree + 3] :], values[firsts[tree + 4] :]
        for row in range(rows):
            a, b, c = leaves[0, row], leaves[1, row], leaves[2, row]
            d, e = leaves[3, row], leaves[4, row]
            if outputs == 1:  # A loop of one turn would double the time.
                sums[row, 0] = sums[row, 0] + A[a, 0] + B[b, 0] + C[c, 0] + D[d, 0] + E[e, 0]
            else:
                for o in range(outputs):
                    sums[row, o] = sums[row, o] + A[a, o] + B[b, o] + C[c, o] + D[d, o] + E[e, o]
