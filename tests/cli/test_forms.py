"""A table in any ordinary form gives the clean file's model and predictions."""

import gzip
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import plant

from imrelm import load

FRAME = plant(60).drop(columns="batch")
CLEAN = FRAME.to_csv(index=False)
HEADER, BODY = CLEAN.split("\n", 1)
UNITS = ["[°C]", "[l/h]", "", "", "", "[%]", ""]


def workbook(frame=FRAME, **options):
    content = io.BytesIO()
    frame.to_excel(content, index=False, **options)
    return content.getvalue()


def respelt(column):
    return np.where(FRAME.index % 5 == 0, " " + FRAME[column].str.upper() + " ", FRAME[column])


FORMS = {
    "semicolons and decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "title rows": "Plant export\nMade on Monday\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,,,,,\n\n", 9),
    "question marks": FRAME.to_csv(index=False, na_rep="?"),
    "spreadsheet errors": FRAME.to_csv(index=False, na_rep="#DIV/0!"),
    "names respelt": HEADER.upper().replace(",", " , ") + "\n" + BODY,
    "thousands": FRAME.assign(flow=FRAME.flow.map("{:,}".format)).to_csv(index=False),
    "units row": f"{HEADER}\n{','.join(UNITS)}\n{BODY}",
    "totals row": CLEAN + "Total,123456.7,,,,3000.1,\n",
    "labels respelt": FRAME.assign(line=respelt("line"), grade=respelt("grade")).to_csv(
        index=False
    ),
    "day first": FRAME.to_csv(index=False, date_format="%d/%m/%Y"),
    "pandas index": FRAME.to_csv(),
    "gzip": gzip.compress(CLEAN.encode()),
    "parquet": FRAME.to_parquet(),
    "workbook": workbook(),
    "workbook with a margin": workbook(startrow=3, startcol=1),
    "workbook with units": workbook(
        pd.concat([pd.DataFrame([UNITS], columns=FRAME.columns), FRAME])
    ),
}


FIT = "--target grade --method relm --alpha 0.1 --n-hidden 20"


@pytest.mark.parametrize("form", FORMS)
def test_a_form_gives_the_clean_result(imrelm, fit_once, form):
    content = FORMS[form]
    Path("form").write_bytes(content if isinstance(content, bytes) else content.encode())
    Path("clean").write_text(CLEAN)
    fit_once(f"fit clean {FIT}", "clean.imrelm")
    fitted = imrelm(f"fit form {FIT} --json").json
    assert (fitted["rows"], fitted["features"], fitted["classes"]) == (60, 6, ["good", "poor"])
    expected = load("clean.imrelm").predict_proba(FRAME)
    assert_allclose(load("form.imrelm").predict_proba(FRAME), expected, atol=1e-7)
    read = pd.read_csv(io.StringIO(imrelm("predict clean.imrelm form --proba").out))
    assert_allclose(read[["p_good", "p_poor"]], expected, atol=1e-7)


def test_another_encoding_names_the_flag(imrelm):
    Path("old.csv").write_bytes(CLEAN.replace("north", "nörth").encode("cp1252"))
    command = "fit old.csv --target grade --n-hidden 9"
    assert "--encoding" in imrelm(command).err
    assert imrelm(f"{command} --encoding cp1252").status == 0
