"""What the commands write, as other programs will read it."""

import csv
from pathlib import Path

import onnx
import pytest
from samples import plant


@pytest.fixture(autouse=True)
def model(imrelm):
    plant().to_csv("plant.csv", index=False)
    imrelm("fit plant.csv --target yield --drop grade --n-hidden 9 --out m")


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
