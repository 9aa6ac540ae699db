"""FC-IMRELM, of Liu and Le (2019), doi:10.1155/2019/6740523.

The paper's method is in three files, to be read in this order:

- `method`: solve a random layer, then add layers one at a time.
- `growing`: the ridge read-out, and the ridge fit of an added layer's weights.
- `ideal`: the output that an added layer should give.

Its forced Cholesky factorisation is `linalg.cholesky`, and `imrelm.textbook` has the MRELM that it
builds on. Each departure from the paper is marked "Not in the paper", and the other files are
departures throughout:

- `first_layer`: a choice among kinds of random nodes.
- `width`: the number of nodes, by validation.
- `folds`: k-fold cross-validation, where leave-one-out error is optimistic.
- `rank`: computing an added layer from a few of its nodes, which only saves time.
"""
