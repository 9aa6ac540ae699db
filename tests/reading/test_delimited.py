import csv
import gzip
import io
import re
import tempfile
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from imrelm.errors import DataWarning, InputError, for_commands
from imrelm.reading import delimited
from imrelm.reading.table import MAX_COLUMNS

from .reading import lines, open_text, read

CLEAN = "city,size,price\nOslo,1.5,1200\nKöln,2.25,30\nOslo,3,400\nRome,4,900\n"
COLUMNS = {
    "city": ["Oslo", "Köln", "Oslo", "Rome"],
    "size": [1.5, 2.25, 3, 4],
    "price": [1200, 30, 400, 900],
}
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
FORMS = {
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("1200", '"1,200"'),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2).rstrip(),
    "spaces": CLEAN.replace(",", " , "),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,\n  \n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "gzip": gzip.compress(CLEAN.encode()),
}
DECORATED = {
    "title": "Sales report\n\n" + CLEAN,
    "padded title": "price,,\n,,\n" + CLEAN,
    "details": "Exported,2024-01-01\nTarget,price\n" + CLEAN,
    "separator line": "sep=,\n" + CLEAN,
    "group names": "Place,Measures,\n" + CLEAN,
    "units": CLEAN.replace("price\n", "price\n,m²,EUR\n"),
    "totals": CLEAN + "Total,10.75,2530\n",
    "a unit of 1": CLEAN.replace("price\n", "price\n,1,[EUR]\n"),
    "a count of rows": CLEAN + "(4 rows affected)\n",
    "footnote": CLEAN + "\nSource: our own\nAll rights reserved\n",
}


@pytest.fixture
def batched():
    """Send even small files through NumPy, in many batches."""
    with patch.multiple(delimited, _SMALL=1, chunk_rows=lambda width: 40):
        yield


@pytest.mark.parametrize("end", ["\n", ",\n"])
@pytest.mark.parametrize("rows", [5, 200])
def test_a_separator_that_pushes_out_an_empty_cell_is_warned_of(tmp_path, batched, rows, end):
    text = end.join(["a,b,c", "1,2,3", "4,1,234,", *["5,6,"] * rows, ""])
    with pytest.warns(DataWarning, match="line 3 has more cells than most"):
        read(open_text(tmp_path, text))
    assert read(open_text(tmp_path, text.replace("1,234", "1234")))["b"][:3] == [2, 1234, 6]


@pytest.mark.parametrize("form", FORMS | DECORATED)
def test_each_form_reads_as_the_clean_file(tmp_path, form):
    for expected in (), ["PRICE"], ["prise"]:
        table = open_text(tmp_path, (FORMS | DECORATED)[form], expected)
        assert read(table) == COLUMNS
        assert sum("Skipped" in note for note in table.notes) == (form in DECORATED)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("\n,,\n", "empty"),
        ("a,b\n", "header but no rows"),
        ("a,b, a\n1,2,3\n", "several columns are named 'a'"),
        (CLEAN + "Oslo,1\n", "line 6 has 2 cells where 3"),
        (CLEAN + "Oslo,1,2,3\n", "line 6 has 4 cells where 3"),
        ('"a","b"\n"1",5,6\n"2",7,8\n', "line 2 has 3 cells where 2.*R leaves out a name"),
        (CLEAN * 3, "line 6, column 'size': the header comes again"),
        (CLEAN + '"Oslo,1,2\n', "line 6: a quote"),
        (CLEAN + "Oslo,big,2\n", "line 6, column 'size': 'big'.*--categorical.*--na big$"),
        (CLEAN.replace("price\n", "price\nBern,Bad,Bad\n"), "line 2, column 'size': 'Bad'"),
        (CLEAN + "Oslo,-inf,2\n", "line 6, column 'size': '-inf' is infinite"),
        (CLEAN + 'Oslo,"1,5",2\n', "'1,5' is not a number with a decimal point"),
        (CLEAN.encode("cp1252"), "--encoding"),
        ("a,b\n1,2\n".encode("utf-16-le"), "--encoding"),
        (gzip.compress(CLEAN.encode())[:-9], "Cannot read"),
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n", "line 1 .*--no-header"),
        ("a b c\n1 2 3\n4 5 6\n", "--sep whitespace"),
        ('a,b\n"1,234",1\n', "line 2, column 'a': '1,234' is ambiguous.*--decimal"),
        ("a;b\n1.234;1\n", "ambiguous.*--decimal"),
        ("a,b\n01/02/2024,1\n", "ambiguous.*--dates"),
        ("a,b\n24-01-03 06:00,1\n24-01-31 06:00,2\n", "ambiguous.*ymd"),
        ("a\n" + "2024-01-02\n" * 9 + "soon\n", "line 11, column 'a': 'soon' is not a date"),
        ("a\n" + "".join(f"{i}.5\n<LOD\n" for i in range(30)), "'<LOD' is not a number"),
        ("a\n" + "".join(f"{i}\nfault {i % 6}\n" for i in range(30)), "'fault 0' is not a number"),
        ("a\n" + "".join(f"{i} kg\n" for i in range(30)), "'0 kg' is not a number"),
        ("a\n2024-01-01 10:00 IST\n", "'2024-01-01 10:00 IST' has an unclear time zone"),
        ("b,a\n" + "".join(f"1,Jan 1 0:{i} 2024\n" for i in range(10, 40)), "is not a date"),
        ("a\n57.3%\n0\n57.3\n", "line 4, column 'a': '57.3' has no percent sign, unlike '57.3%'"),
        ("a\n" + "1.5\n" * 40_000 + "2 %\n", "line 2, column 'a': '1.5' has no percent sign"),
        ("a," * MAX_COLUMNS + "a\n" + "1," * MAX_COLUMNS + "1\n", "limit is 10,000"),
    ],
    ids=lambda value: repr(value)[-30:],
)
def test_refusals_name_the_cause(tmp_path, content, message):
    with pytest.raises(InputError) as caught:
        read(open_text(tmp_path, content))
    assert re.search(message, for_commands(caught.value))


@pytest.mark.parametrize(
    ("content", "options", "columns"),
    [
        ("a,b\n50%,1\n0,2\n", {}, {"a": [0.5, 0], "b": [1, 2]}),
        ("a\né\n".encode("cp1252"), {"encoding": "cp1252"}, {"a": ["é"]}),
        (
            '1  "x y"\n 2\tz \n',
            {"sep": "whitespace", "header": False},
            {"1": [1, 2], "2": ["x y", "z"]},
        ),
        ("1,5;2\n2,5;3\n", {"header": False}, {"1": [1.5, 2.5], "2": [2, 3]}),
        ("1,10:30\n", {"header": False}, {"1": [1], "2": ["10:30"]}),
        ("a'b\n1'2\n", {"sep": "'"}, {"a": [1], "b": [2]}),
        ("a;b\n1,234;1\n", {"decimal": ","}, {"a": [1.234], "b": [1]}),
        ("a;b\n1,234;1\n", {"decimal": "."}, {"a": [1234], "b": [1]}),
        ("a,b\n1.234,1\n", {}, {"a": [1.234], "b": [1]}),
        ("a\n01/02/1970\n", {"dates": "dmy"}, {"a": [31]}),
        ("a\n00-01-02\n", {}, {"a": [10958]}),
        ("a\n01-01-02\n", {"dates": "ymd"}, {"a": [11324]}),
        ("a\n31/01/01\n", {}, {"a": [11353]}),
        ("a\n01/02/1970\n01/13/1970\n", {}, {"a": [1, 12]}),
        ("a\n-999.0\nLost\n2\n", {"na": ["-999", "lost"]}, {"a": [None, None, 2]}),
        ("a,b\nn/A,none\n?,NULL\n#DIV/0!,007\n", {}, {"a": [None] * 3, "b": ["none", None, "007"]}),
        ("a,b\nyes,TRUE\nno,FALSE\n", {}, {"a": ["yes", "no"], "b": ["TRUE", "FALSE"]}),
        ("a\n2\n3\n4\n5more\n5more\n", {}, {"a": ["2", "3", "4", "5more", "5more"]}),
        (",a\n0,5\n1,6\n", {}, {"unnamed index": [0, 1], "a": [5, 6]}),
        ("0,1\n5,6\n", {}, {"0": [5], "1": [6]}),
        ("400,410,fat\n1,2,3\n", {}, {"400": [1], "410": [2], "fat": [3]}),
    ],
)
@pytest.mark.filterwarnings("ignore:Read .b. as categories")
def test_readings(tmp_path, content, options, columns):
    assert read(open_text(tmp_path, content, **options)) == columns


def test_a_named_class_column_makes_wavelengths_a_header(tmp_path):
    assert open_text(tmp_path, "400,410,fruit\n1,2,pear\n", ["fruit"]).names[0] == "400"


def test_a_class_given_as_the_target_does_not_move_the_header(tmp_path):
    assert read(open_text(tmp_path, CLEAN, ["Köln"])) == COLUMNS


def test_subtotals_among_the_rows_are_pointed_out(tmp_path):
    table = open_text(tmp_path, CLEAN.replace("Köln", "Subtotal"))
    read(table)
    assert "'Subtotal' in 'city'" in table.notes[0]


def test_a_text_that_makes_categories_of_numbers_is_pointed_out(tmp_path):
    table = open_text(tmp_path, "a,b\n" + "1,x\n2,y\nBad,7\n" * 9)
    with pytest.warns(DataWarning, match=r"'Bad' in .* line 4.*a missing value") as caught:
        assert table.kinds(["a", "b"]) == {"a": "category", "b": "category"}
    assert len(caught) == 1 and "--na Bad" in for_commands(caught[0].message)


def test_find_forgives_case_and_spaces_and_suggests(tmp_path):
    table = open_text(tmp_path, "Unit Price,ab,AB\n1,2,3\n")
    assert [table.find(name) for name in (" unit  price", "AB")] == ["Unit Price", "AB"]
    with pytest.raises(InputError, match="Did you mean 'Unit Price'"):
        table.find("unit prise")
    with pytest.raises(InputError, match="could mean"):
        table.find("Ab")


def test_columns_are_read_as_the_caller_asks(tmp_path):
    table = open_text(tmp_path, "a,b,c\n007,TRUE,NA\n1.50,false,x\n")
    assert read(table, {"a": "category", "b": "number"}) == {"a": ["007", "1.50"], "b": [1, 0]}
    [block] = table.blocks({"a": "number"}, ["a", "c"])
    assert block.columns["a"].tolist() == [7, 1.5]
    assert [block.verbatim[name].tolist() for name in "ac"] == [["007", "1.50"], ["NA", "x"]]
    with pytest.raises(InputError, match="line 2, column 'b': 'TRUE' is not a date"):
        read(table, {"b": "date"})


@pytest.mark.usefixtures("batched")
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,x,2024-01-01,9", "line 153 has 4 cells"),
        ("1", "line 153 has 1 cell"),
        ("one,x,2024-01-01", "line 153, column 'a': 'one'"),
        ("1e999,x,2024-01-01", "line 153, column 'a': .* is infinite"),
        ("1,x,2024-02-30", "line 153, column 'c': '2024-02-30'"),
    ],
)
def test_a_late_fault_is_named_by_its_line(tmp_path, row, message):
    good = "1,x,2024-01-01\n" * 74
    with pytest.raises(InputError, match=message):
        read(open_text(tmp_path, f'a,b,c\n{good}\n1,"x\ny",\n{good}{row}\n{good}'))


@pytest.mark.usefixtures("batched")
def test_a_late_cell_settles_the_decimal_mark_of_earlier_ones(tmp_path):
    table = open_text(tmp_path, "a\tb\n" + "1.234\t1\n" * 200 + "2,5\t1\n" + "7\t1\n" * 50)
    assert read(table)["a"] == [1234] * 200 + [2.5] + [7] * 50


@pytest.mark.usefixtures("batched")
def test_a_long_file_loses_only_its_totals(tmp_path):
    body = "".join(f"r{i},{i}\n" for i in range(200))
    table = open_text(tmp_path, f"id,a\n{body}Total,19900\n" + ",\n" * 100)
    assert read(table)["a"] == list(range(200))
    assert lines(table) == list(range(2, 202))


@pytest.mark.usefixtures("batched")
@pytest.mark.parametrize(
    ("footer", "outcome"),
    [
        (",10450,2150", "warned of"),
        (",,2150", "warned of"),
        ("Max,109,23", "warned of"),
        ("Gesamtergebnis,10450,2150", "warned of"),
        ("Total (n=100),10450,2150", "warned of"),
        ("Spare,104,21", "read"),
        (",10450,21", "read"),
        ("r100,10450,2150", "read"),
        ("Average,104.5,21.5", "skipped"),
        ("Total,10450,2150\nMax,109,23\nStd. Dev.,2.9,1.1", "skipped"),
    ],
)
def test_statistics_under_a_long_table_are_never_read_in_silence(tmp_path, footer, outcome):
    body = "".join(f"r{i},{100 + i % 10},{20 + i % 4}\n" for i in range(100))
    table = open_text(tmp_path, f"name,a,b\n{body}{footer}\n")
    warned = pytest.warns(DataWarning, match="line 102 .* may sum up")
    with warned if outcome == "warned of" else nullcontext():
        assert len(lines(table)) == 100 + (outcome != "skipped")
    assert bool(table.notes) == (outcome == "skipped")


def test_a_last_category_named_average_is_data(tmp_path):
    assert len(lines(open_text(tmp_path, "a,b\nAverage,5\nPoor,1\nAverage,3\n"))) == 3
    with pytest.warns(DataWarning, match="line 4"):
        assert len(lines(open_text(tmp_path, "a,b\nGood,5\nPoor,1\nAverage,3\n"))) == 3


ODD_CELLS = ["1_000", "+-5", "1e1_0", "nan(1)", "+nan", "0x10", "1d5", " 5 ", "٣", "", "NA", "-NA"]
ODD_CELLS += [
    '"7"',
    '"7"8',
    '7"8',
    ' "7"',
    '"7" ',
    '"a""b"',
    '"',
    "1.500",
    "1,5",
    "7\0",
    "#",
    "\x0c",
]


@pytest.mark.filterwarnings("ignore:Read both")
@pytest.mark.parametrize("cell", ODD_CELLS)
@pytest.mark.parametrize("usual", ["0.5", "0,5"])
@pytest.mark.parametrize("kind", ["number", "category"])
def test_a_large_file_reads_as_a_small_one(tmp_path, cell, usual, kind):
    def outcome():
        try:
            return read(open_text(tmp_path, f"a;b\n{good}{cell};1\n{good}"), {"a": kind})
        except InputError as error:
            return str(error)

    good = f"{usual};1\nNA;2\n;3\n" * 28
    expected = outcome()
    with patch.multiple(delimited, _SMALL=1, chunk_rows=lambda width: 40):
        assert outcome() == expected


@pytest.mark.usefixtures("batched")
def test_a_long_file_with_gaps_in_one_column(tmp_path):
    body = "0.5,1,2,3,4,x\n,1,2,3,4,\n" * 100
    columns = read(open_text(tmp_path, f"a,b,c,d,e,f\n{body}"))
    assert (columns["a"], columns["f"]) == ([0.5, None] * 100, ["x", None] * 100)


def test_descriptions_and_units_are_both_skipped(tmp_path):
    table = open_text(tmp_path, CLEAN.replace("price\n", "price\nTown,Floor area,Rent\n,m²,EUR\n"))
    assert read(table) == COLUMNS and len(table.notes) == 2


def test_wide_spectra(tmp_path):
    header = ";".join(f"{400 + i},5" for i in range(600))
    row = ";".join(f"{i},25" for i in range(600))
    columns = read(open_text(tmp_path, f"{header};fat\n" + f"{row};1\n" * 100, ["fat"]))
    assert columns["999,5"] == [599.25] * 100


numbers = st.none() | st.floats(allow_nan=False, allow_infinity=False)
words = st.none() | st.text("bcé ,;\"'\n\t\\#", max_size=6).map(lambda text: f"x{text}x")


@settings(derandomize=True, deadline=None, max_examples=25, database=None)
@given(
    rows=st.lists(st.tuples(numbers, words), min_size=1, max_size=8),
    repeats=st.sampled_from([1, 40]),
    sep=st.sampled_from(",;\t"),
    mark=st.sampled_from(".,"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    end=st.sampled_from(["\n", "\r\n"]),
)
def test_what_is_written_is_read(rows, repeats, sep, mark, quoting, end):
    rows = [(0.5, "x"), *rows * repeats]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=sep, quoting=quoting, lineterminator=end)
    writer.writerow(["i", "a", "b"])
    for i, (number, word) in enumerate(rows):
        writer.writerow([i, "NA" if number is None else repr(number).replace(".", mark), word])
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.multiple(delimited, _SMALL=1, chunk_rows=lambda width: 100),
    ):
        columns = read(open_text(Path(folder), text.getvalue(), ["a"]))
    assert list(zip(columns["a"], columns["b"], strict=True)) == rows


@pytest.mark.parametrize(("sep", "value", "remark"), [(",", "1.125", "2,3"), (";", "1,125", "2.3")])
def test_a_remark_does_not_settle_the_decimal_mark(tmp_path, sep, value, remark):
    rows = [f'"{text}"{sep}{value}\n' for text in ["ok", "late", remark, "ok"]]
    text = f"remark{sep}a\n" + "".join(rows)
    assert read(open_text(tmp_path, f"{text}ok{sep}0{value[1:]}\n"))["a"][0] == 1.125
    if sep == ",":
        assert read(open_text(tmp_path, text))["a"] == [1.125] * 4
    else:
        with pytest.raises(InputError, match="ambiguous"):
            read(open_text(tmp_path, text))


@pytest.mark.usefixtures("batched")
@pytest.mark.parametrize("cells", [["a", "b", "1", "2"], ["1", "2", "a", "b"]])
def test_as_many_texts_as_numbers_are_pointed_out_in_either_order(tmp_path, cells):
    text = "x,y\n" + "".join(f"{cell},1\n" * 100 for cell in cells)
    with pytest.warns(DataWarning, match="because of 'a'"):
        read(open_text(tmp_path, text))


@pytest.mark.parametrize("row", ['"one\nand two",\n', "one,\r\r\n"])
@pytest.mark.parametrize("footnote", ["", "\nSource: the lab\n"])
def test_rows_that_take_two_lines_are_no_footnotes(tmp_path, row, footnote):
    assert len(lines(open_text(tmp_path, f"text,label\nfirst,a\n{40 * row}{footnote}"))) == 41
