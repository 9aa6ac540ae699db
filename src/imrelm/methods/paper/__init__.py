"""FC-IMRELM, of Liu and Le (2019), doi:10.1155/2019/6740523.

The paper's method is in two files, to be read in this order:

- `method`: solve a random layer, then add layers one at a time.
- `growing`: the ridge read-out, and the fit of an added layer to its ideal output.

Its forced Cholesky factorisation is `linalg.cholesky`, and `imrelm.textbook` has the MRELM that it
builds on. Each departure from the paper is marked "Not in the paper", and `choices` and `rank`
are departures throughout.
"""
