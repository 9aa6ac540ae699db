"""The guided method: a stack of an additive model, boosted trees and kernel ridge regressions.

Start at `method.py`, which fits the members in `members.py` and weighs them by `stacking.py`.
"""
