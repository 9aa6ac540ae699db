"""Kills `imrelm run` at random moments, and starts it again as a bridge would.

python -m benchmarks.restarts
"""

import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import imrelm
from benchmarks.harness import main

TRAINING, LINES_A_RUN, TAGS = 400, 12, ["flow", "heat"]


def plant(rows: int) -> pd.DataFrame:
    flow, heat, noise = np.random.default_rng(0).normal(size=(3, rows)).round(4)
    stamps = pd.date_range("2024-05-06", periods=rows, freq="min").astype(str)
    quality = (np.roll(flow, 2) + 0.5 * heat + 0.05 * noise).round(4)
    return pd.DataFrame({"stamp": stamps, "flow": flow, "heat": heat, "quality": quality})


def replies(file: Path, lines: list[dict], pause: float | None = None) -> list[dict]:
    """Send all the lines at once. With a `pause`, kill the run so long after its first reply."""
    command = [sys.executable, "-m", "imrelm", "run", str(file)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, **pipes) as process:
        process.stdin.writelines(json.dumps(line) + "\n" for line in lines)
        process.stdin.flush()
        out = [process.stdout.readline()]
        if pause is None:
            process.stdin.close()
        else:
            time.sleep(pause)
            process.kill()
        out += process.stdout
    return [json.loads(line) for line in out if line.endswith("\n")]


def learnt(file: Path) -> int:
    return sum(entry["learnt"] for entry in imrelm.load(file).log_ if entry["kind"] == "live")


def killed(kills: int, timed: bool) -> dict[str, float]:
    """Every line has a result, so most of a run's time goes on learning and saving."""
    rng, table = np.random.default_rng(0), plant(TRAINING + LINES_A_RUN * (kills + 1))
    model, inputs = imrelm.RELMRegressor(n_hidden=100, random_state=0), TAGS
    if timed:
        model, inputs = imrelm.SoftSensor(model, time="stamp", lags=3), ["stamp", *TAGS]
    model.fit(table[inputs][:TRAINING], table["quality"][:TRAINING])
    lines = table[[*inputs, "quality"]].assign(id=table.index)[TRAINING:].to_dict("records")
    done = lost = repeats = 0
    with TemporaryDirectory() as folder:
        file, calm = Path(folder, "killed.imrelm"), Path(folder, "calm.imrelm")
        for each in file, calm:
            imrelm.save(model, each)
        for pause in [*rng.uniform(0, 0.1, kills), None]:
            found = replies(file, lines[done:][: None if pause is None else LINES_A_RUN], pause)
            outcomes = [reply["result"] for reply in found]
            if set(outcomes) - {"learnt", "already learnt"}:
                raise RuntimeError(f"A result was not taken: {found}")
            lost = max(lost, done + len(outcomes) - learnt(file))
            repeats += outcomes.count("already learnt")
            # A bridge may miss the last reply too, and so send a line that has been learnt.
            done += len(outcomes) - (pause is not None and rng.random() < 0.5)
        replies(calm, lines)
        one, other = (imrelm.load(each).predict(table[inputs]) for each in (file, calm))
        return {
            "kills": kills,
            "sent": len(lines),
            "acknowledged": done,
            "learnt": learnt(file),
            "lost": lost,
            "came again": repeats,
            "difference": float(np.abs(one - other).max()),
        }


def restarts() -> None:
    """Results over 20 kills, and the greatest difference from an undisturbed run's predictions"""
    found = {"soft sensor": killed(20, timed=True), "ordinary model": killed(20, timed=False)}
    print(pd.DataFrame(found).T.to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    main(restarts)
