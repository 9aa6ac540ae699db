"""`imrelm run`: one reply to each line, no line ends it, and what it acknowledges is saved."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import zipfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from plants import INPUTS, historian, sensor

from imrelm import RELMClassifier, RELMRegressor, SoftSensor, load, save

TABLE = historian(460, every=3)
OLD, NEW = TABLE[:400], TABLE[400:]
FULL, TAGS = historian(460), ["flow", "heat"]
ROOT = Path(__file__).parents[2]


def records(table):
    stamps = {"stamp": table["stamp"].astype(str)} if "stamp" in table else {}
    return json.loads(table.assign(**stamps).to_json(orient="records"))


ROWS, READINGS = records(NEW), records(NEW[INPUTS])
RESULTS = records(NEW[["stamp", "quality"]].dropna())  # Of rows 2, 5 and so on.


def small(kind=RELMRegressor):
    return kind(n_hidden=20, random_state=0)


def learnt(name="m"):
    return sum(entry["learnt"] for entry in load(name).log_ if entry["kind"] == "live")


@pytest.fixture(scope="module")
def fitted():
    return sensor(OLD, lab_delay=4)


@pytest.fixture
def send(imrelm, fitted, monkeypatch):
    """Run on some lines, with a sensor in `m`, and return the replies."""
    save(fitted, "m")

    def call(lines, flags=""):
        texts = [line if isinstance(line, bytes) else json.dumps(line).encode() for line in lines]
        Path("in").write_bytes(b"\n \n".join(texts))
        with Path("in").open() as stdin:
            monkeypatch.setattr(sys, "stdin", stdin)
            call.result = imrelm(f"run m {flags}")
        out = call.result.out.splitlines()
        assert len(out) == len(lines) and "imrelm failed" not in call.result.out, call.result
        return [json.loads(line, parse_constant=pytest.fail) for line in out]

    return call


@contextmanager
def running():
    """Give a process that has answered one reading."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-m", "imrelm", "run", "m"], **pipes) as process:
        os.write(process.stdin.fileno(), json.dumps(READINGS[0]).encode() + b"\n")
        assert json.loads(process.stdout.readline())["status"] == "good"
        yield process


def test_replies_are_those_of_step_whatever_the_restarts(send):
    expected = load("m").step(NEW[:20][INPUTS], NEW[:20]["quality"], coverage=0.8)
    found = pd.DataFrame(send(ROWS[:10], "--coverage 0.8") + send(ROWS[10:20], "--coverage 0.8"))
    assert_allclose(found[["quality", "low", "high"]].T, [*vars(expected).values()][:3], atol=1e-7)
    assert list(found["stamp"]) == [row["stamp"] for row in ROWS[:20]]
    assert list(found["result"].dropna()) == ["learnt"] * 6 and learnt() == 6
    assert set(found["status"]) == {"good"}


def test_each_result_is_told_what_became_of_it(send):
    first, early = RESULTS[:2]
    wild, ancient = READINGS[1] | {"quality": 1e9}, first | {"stamp": "2001-01-01 00:00"}
    refused = [wild, ancient, early | {"quality": 0}, first | {"quality": "<0.1"}, {"quality": 1}]
    replies = send([*READINGS[:3], first, first, early, early, *refused])[3:]
    kinds = ["learnt", "already learnt", "waiting", "waiting"] + ["refused"] * 5
    assert [reply["result"] for reply in replies] == kinds
    causes = "--accept-unfamiliar", "no row", "another", "'<0.1' is not", "'stamp' is missing"
    for reply, cause in zip(replies[4:], causes, strict=True):
        assert cause in reply["why"]
    assert send(READINGS[3:6])[-1]["settled"][0]["result"] == "learnt" and learnt() == 2
    assert send([wild], "--accept-unfamiliar")[0]["result"] == "learnt"


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (b'"I/O Timeout"', "'I/O Timeout' is not a number"),
        (b"null", "is missing"),
        (b"NaN", "is missing"),
        (b"9" * 400, "infinite"),
        (b'{"value": 1}', "a list or an object"),
        (b'"\xff"', "not UTF-8"),
        (b'1.5, "heat": 2.5', "twice"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_cell_is_a_gap_and_the_other_tags_count(send, value, cause):
    expected = load("m").step(NEW[:1][INPUTS].assign(heat=np.nan)).prediction
    line = json.dumps(READINGS[0] | {"heat": "?"}).encode().replace(b'"?"', value)
    [reply] = send([line])
    assert reply["status"] == "suspect" and cause in reply["reason"] and "heat" in reply["reason"]
    assert_allclose(reply["quality"], expected)


def test_a_category_that_is_held_or_often_empty_need_not_be_sent(send):
    grade, alarm = np.where(OLD.index // 30 % 2, "A", "B"), np.where(OLD.index % 3, None, "on")
    save(sensor(OLD.assign(grade=grade, alarm=alarm), lags=1, hold="grade"), "m")
    assert [reply["reason"] for reply in send(READINGS[:2])] == ["", ""]


def test_a_bad_line_is_named_and_changes_nothing(send):
    expected, row = load("m").step(NEW[:2][INPUTS]).prediction[1], READINGS[1]
    bad = {
        "not valid JSON": b'{"stamp": ',
        "recursion": b"[" * 100_000,
        "not valid UTF-8": b"\xff\xfe{",
        "longer than": b"x" * 3_000_000,
        "not a JSON object": [1],
        "none of the model's tags; ignored 'qualty'": {"stamp": row["stamp"], "qualty": 1},
        "'stamp' is missing": {"flow": 0, "heat": 0},
        "'soon' is not a date": row | {"stamp": "soon"},
        "'stamp' holds a list": row | {"stamp": [float("nan")]},
        "not after the last": READINGS[0],
    }
    _, *replies, last = send([READINGS[0], *bad.values(), row | {"topic": "a"}])
    for reply, cause in zip(replies, bad, strict=True):
        assert reply["status"] == "bad" and cause in reply["reason"] and "quality" in reply
    assert last["quality"] == pytest.approx(expected)
    assert last["status"] == "good" and "'topic'" in last["reason"]


def test_values_are_read_as_in_training(imrelm, send):
    written = {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y %H:%M", "index": False}
    OLD.to_csv("old.csv", **written)
    imrelm("fit old.csv --target quality --time stamp --n-hidden 20 --dates dmy --na=-999 --out m")
    expected = load("m").step(NEW[:1][INPUTS].assign(flow=1.5, heat=np.nan)).prediction
    line = {"STAMP": "06.05.2024 06:40", " Flow": "1,5", "heat": -999}
    reply, swapped = send([line, line | {"STAMP": "05.13.2024 06:41"}])
    assert_allclose(reply["quality"], expected)
    assert reply["stamp"] == line["STAMP"] and reply["reason"] == "'heat' is missing"
    assert swapped["status"] == "bad" and "day first" in swapped["reason"]


@pytest.mark.parametrize("nest", [list, dict])
def test_lists_and_records_are_parted_as_in_training(imrelm, send, nest):
    rows = FULL[TAGS].to_dict("records")
    table = FULL[["quality"]].assign(
        tags=[row if nest is dict else [*row.values()] for row in rows]
    )
    table.to_parquet("nested.parquet")
    imrelm("fit nested.parquet --target quality --method relm --n-hidden 20 --out m")
    expected = float(imrelm("predict m nested.parquet").out.split()[1])
    [reply] = send([{"tags": table["tags"][0]}])
    assert reply["quality"] == pytest.approx(expected) and reply["status"] == "good"


def test_an_ordinary_model_learns_each_id_once(send):
    y = FULL[["quality"]].assign(status=FULL["heat"])
    save(model := small().fit(FULL[TAGS][:400], y[:400]), "m")
    lines = records(FULL[TAGS].join(y).assign(id=FULL.index)[400:403])
    replies = send([*lines[:2], {"quality": 1, "status": 1}]) + send(lines)
    kinds = ["learnt"] * 2 + ["refused"] + ["already learnt"] * 2 + ["learnt"]
    assert [reply["result"] for reply in replies] == kinds and replies[0]["id"] == 400
    row, first = FULL[TAGS][400:401], replies[0]
    assert_allclose([[first["quality"], first["status_"]]], model.predict(row))
    assert_allclose([[first["quality_low"], first["status_low"]]], model.predict_interval(row)[0])
    model.partial_fit(FULL[TAGS][400:403], y[400:403])
    assert_allclose(load("m").predict(row), model.predict(row))


@pytest.mark.parametrize("labels", [("high", "low"), (1, 0), (True, False)])
@pytest.mark.parametrize("timed", [False, True])
def test_classes_have_probabilities_and_are_learnt(send, timed, labels):
    table = FULL.assign(quality=np.where(FULL["quality"] > 0, *labels))
    table, model = table if timed else table.drop(columns="stamp"), small(RELMClassifier)
    model = sensor(table[:400], model) if timed else model.fit(table[TAGS], table["quality"])
    save(model, "m")
    first, second = records(table[400:402])
    good, odd = send([first, second | {"quality": "I/O Timeout"}])
    chances = {label: good[f"p_{label}"] for label in labels}
    assert sum(chances.values()) == pytest.approx(1)
    assert good["quality"] == max(chances, key=chances.get)
    assert (good["result"], odd["result"]) == ("learnt", "refused")


def test_without_times_a_result_names_its_row(send):
    model = SoftSensor(small(), lags=7).fit(FULL[TAGS][:400], FULL["quality"][:400])
    save(model, "m")
    y = FULL["quality"].where(FULL.index.isin([400, 402]))
    model.step(FULL[TAGS][400:403], y[400:403])
    row = send(records(FULL[TAGS][400:402]))[0]["row"]
    late, both = {"row": row, "quality": y[400]}, records(FULL[[*TAGS, "quality"]])[402] | {"id": 1}
    replies = send([late, late, {"quality": 0}, late | {"row": row + 9}, both, both])
    kinds = ["learnt", "already learnt", "refused", "refused", "learnt", "already learnt"]
    assert [reply["result"] for reply in replies] == kinds
    assert_allclose(load("m").predict(FULL[TAGS]), model.predict(FULL[TAGS]), atol=1e-7)


def test_results_are_weighed_as_in_training(imrelm, send):
    OLD.assign(tonnes=9).to_csv("old.csv", index=False)
    imrelm("fit old.csv --target quality --time stamp --n-hidden 20 --weight tonnes --out m")
    bare, weighed = send([*READINGS[:3], RESULTS[0], RESULTS[0] | {"tonnes": 9}])[3:]
    assert bare["why"] == "'tonnes' is missing" and weighed["result"] == "learnt"


def test_results_keep_their_weights_while_one_waits(imrelm, send):
    OLD.assign(tonnes=9).to_csv("old.csv", index=False)
    imrelm("fit old.csv --target quality --time stamp --n-hidden 20 --weight tonnes --out m")
    send([RESULTS[1] | {"tonnes": 100}, *READINGS[:3], RESULTS[0] | {"tonnes": 20}])
    send(READINGS[3:9])
    weight = load("m").estimator_._model.state.moments[0].weight
    assert weight == pytest.approx(9 * OLD["quality"].count() + 120)


@pytest.mark.parametrize(
    ("archive", "name", "table"),
    [("version-2", "sensor", "sensor_new.csv"), ("version-1-more", "guided-quantity", "new.csv")],
)
def test_older_formats_are_served(send, archive, name, table):
    with zipfile.ZipFile(ROOT / f"tests/storage/formats/{archive}.zip") as files:
        Path("m").write_bytes(old := files.read(name))
        lines = json.loads(pd.read_csv(files.open(table)).to_json(orient="records"))
    assert "learnt" in {reply.get("result") for reply in send(lines)}
    assert Path("m.previous.imrelm").exists() and Path("m").read_bytes() != old


def test_a_model_saved_only_to_predict_says_so(send, fitted):
    save(fitted, "m", updatable=False)
    old, last = Path("m").read_bytes(), send(ROWS[:3])[-1]
    assert last["result"] == "refused" and "only to predict" in last["why"]
    assert last["quality"] is not None and Path("m").read_bytes() == old


def test_a_failed_save_acknowledges_nothing(send, monkeypatch):
    send(ROWS[:3])
    sync, failures = os.fsync, [OSError("No space left on device")]

    def fail_once(descriptor):
        if failures:
            raise failures.pop()
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", fail_once)
    failed, again = send([*ROWS[3:6], ROWS[5]])[2:]
    assert failed["result"] == "not saved" and "No space" in failed["why"]
    assert again["result"] == "learnt" and learnt() == 2


def test_the_copy_is_from_before_the_first_run_that_learnt(send):
    send([*READINGS[:2], READINGS[1] | {"quality": 1e9}])
    assert not Path("m.previous.imrelm").exists()
    send(ROWS[2:4])
    assert "m.previous.imrelm" in send.result.err
    send(ROWS[4:7])
    assert (learnt(), learnt("m.previous.imrelm")) == (2, 0)


def test_it_saves_while_idle_and_stops_if_its_file_is_replaced(imrelm, send, monkeypatch):
    monkeypatch.setattr("imrelm.cli.run_server._SAVE_EVERY", 1.0)
    shutil.copy("m", "old")
    (source, sink), old, seen = os.pipe(), Path("m").read_bytes(), []

    def put_back():
        for _ in range(300):
            time.sleep(0.05)
            if len(seen) == 3:  # The save is over by now.
                break
            seen.extend([1] * (Path("m").read_bytes() != old))
        Path("old").replace("m")

    os.write(sink, json.dumps(READINGS[0]).encode() + b"\n")
    with os.fdopen(source) as stdin, os.fdopen(sink, "w"):
        monkeypatch.setattr(sys, "stdin", stdin)
        threading.Thread(target=put_back).start()
        result = imrelm("run m")
    assert seen and result.status == 2 and "replaced" in result.err
    assert Path("m").read_bytes() == old


@pytest.mark.skipif(sys.platform == "win32", reason="It has no such signals.")
@pytest.mark.parametrize(("stop", "status"), [("SIGTERM", 143), ("SIGINT", 130), ("closed", 0)])
def test_it_saves_when_it_is_stopped(send, stop, status):
    with running() as process:
        if stop == "closed":
            process.stdout.close()
            os.write(process.stdin.fileno(), b"{}\n")
        else:
            process.send_signal(getattr(signal, stop))
        assert process.wait(30) == status and len(process.stderr.readlines()) == 1
    assert [reply["status"] for reply in send(READINGS[:2])] == ["bad", "good"]


def test_other_writers_are_refused_until_it_ends(imrelm, send, monkeypatch):
    monkeypatch.setattr("imrelm.storage.atomic._PATIENCE", 0.05)
    NEW.to_csv("new.csv", index=False)
    with running() as process:
        for command in "update m new.csv", "fit new.csv --target quality --out m", "run m":
            refused = imrelm(command)
            assert refused.status == 2 and "imrelm run is using it" in refused.err
        assert imrelm("update m new.csv --out other").status == 0
        process.kill()
    assert imrelm("update m new.csv").status == 0


def test_kills_lose_nothing_and_repeat_nothing(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks.restarts import killed

    found = killed(kills=2, timed=True)
    assert found["acknowledged"] == found["learnt"] == found["sent"] > 0 and found["kills"] == 2
    assert found["lost"] == 0 and found["difference"] < 1e-7
