"""What `inspect` shows of a model's life: its log, and what its pool weighs."""

from typing import Any

from imrelm.cli.output import show
from imrelm.model.model import Model
from imrelm.report.text import table
from imrelm.series.pool import MEMBERS

_KEYS = "kind", "when", "first", "last", "learnt", "refused", "error", "bias"
_MOST_SHOWN = 15  # Entries. More would push the rest of the description off the screen.


def describe_upkeep(model: Model) -> dict[str, Any]:
    found: dict[str, Any] = {"log": [{key: own[key] for key in _KEYS} for own in model.log]}
    if model.pool:
        each = zip(model.task.names, model.pool.states[-1].weights.T.tolist(), strict=True)
        found["pool"] = {name: dict(zip(MEMBERS, own, strict=True)) for name, own in each}
    return found


def show_upkeep(result: dict[str, Any]) -> None:
    if pool := result.get("pool"):
        rows = ([name, *(round(own[name], 3) for own in pool.values())] for name in MEMBERS)
        show("\n" + table(["Pool member", *(f"Weight for {name}" for name in pool)], rows))
    if log := result["log"]:
        shown = [log[0], *log[1:][1 - _MOST_SHOWN :]]
        keys = [key for key in _KEYS if any(own[key] is not None for own in shown)]
        rows = (["-" if own[key] is None else own[key] for key in keys] for own in shown)
        show("\n" + table(["Log", *(key.capitalize() for key in keys[1:])], rows))
        if len(shown) < len(log):
            show(f"Add --json for all {len(log)} entries.")
