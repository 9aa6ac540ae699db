"""What the commands write, as other programs will read it."""

import csv
from pathlib import Path

import onnx
import pytest
from samples import plant


@pytest.fixture(autouse=True)
def model(fit_once):
    plant().to_csv("plant.csv", index=False)
    fit_once("fit plant.csv --target yield --drop grade --n-hidden 9", "m")


def test_line_breaks_in_kept_cells_are_quoted(imrelm):
    cells = ["a\r=1+1", "a\n=1+1", "a\r\nb\r", 'a",\r=1', "plain"]
    plant(5).assign(**{"odd\rname": cells}).to_parquet("new.parquet")
    assert imrelm("predict m new.parquet --out out.csv --keep", "odd\rname").status == 0
    with Path("out.csv").open(newline="") as file:
        assert [row[0] for row in csv.reader(file)] == ["odd\rname", *cells]


def test_onnx_nodes_have_names_of_their_own(imrelm):
    assert imrelm("export m m.onnx").status == 0
    names = [node.name for node in onnx.load("m.onnx").graph.node]
    assert all(names) and len(set(names)) == len(names)


def test_no_two_columns_share_a_name(imrelm):
    plant()[["temperature", "yield"]].rename(columns={"yield": "base"}).to_csv("b.csv", index=False)
    imrelm("fit b.csv --target base --n-hidden 9")
    Path("new.csv").write_text("temperature,base,base_input\n70,1,2\n")
    header, row = imrelm(
        "predict b.imrelm new.csv --explain --keep base --keep base_input"
    ).out.split()
    assert header == "base_input,base_input_,base,base_,temperature_contribution"
    assert row.startswith("1,2,")


def test_standard_output_by_name_is_written_to_and_not_replaced(imrelm):
    named = imrelm("predict m plant.csv --out /dev/stdout")
    assert named.status == 0 and named.out == imrelm("predict m plant.csv").out
