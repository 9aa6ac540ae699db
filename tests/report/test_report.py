import base64
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from samples import plant, small, smooth

from imrelm import IMRELMRegressor, RELMRegressor, load, plot_growth, save
from imrelm.data.cells import Cells
from imrelm.errors import Finding, Remedy
from imrelm.report.page import render_report
from imrelm.report.plots import draw_importance


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.pictures, self.text = set(), {}, ""
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        found = dict(attributes)
        assert "href" not in found
        if "src" in found:
            svg = base64.b64decode(found["src"].removeprefix("data:image/svg+xml;base64,"))
            self.pictures[found["alt"]] = " ".join(ElementTree.fromstring(svg).itertext())

    def handle_data(self, data):
        self.text += f" {data}"


@pytest.fixture
def files(imrelm):
    plant().drop(columns=["flow", "day"]).to_csv("plant.csv", index=False)
    plant(400, seed=1).to_csv("new.csv", index=False)


def test_a_regression_report_agrees_with_the_model(imrelm, files):
    imrelm("fit plant.csv --target yield --drop grade --n-hidden 40")
    assert imrelm("report plant.imrelm new.csv").status == 0
    page, new = Page("plant.html"), plant(400, seed=1)
    assert {"Predicted against actual", "Residuals", "Feature importance"} <= set(page.pictures)
    assert f"{imrelm('evaluate plant.imrelm new.csv --json').json['rmse']:.4g}" in page.text
    low, high = load("plant.imrelm").predict_interval(new)
    held = np.mean((low <= new["yield"]) & (new["yield"] <= high))
    assert re.search(rf"90%\s+{np.mean(high - low):.4g}\s+{held:.1%}", page.text)
    model = load("plant.imrelm")
    top = new.iloc[np.argsort(model.predict(new))[-80:]]
    held = top["yield"].between(*model.predict_interval(top)).mean()
    assert re.search(rf"to {model.predict(top).max():.5g}\s+\S+\s+{held:.1%}", page.text)
    assert "north" in page.pictures["The effect of line"]
    worst = np.abs(new["yield"] - model.predict(new)).argmax()
    assert re.search(rf"Unfamiliar in\s+{worst + 2}\s+{new['yield'][worst]:.5g}\s", page.text)
    assert "Unfamiliar rows: " in page.text
    assert "left out: like an identifier" in page.text


def test_a_worst_row_has_its_number_in_the_file(imrelm):
    lines = ["x,y", *(f"{i},{i / 2}" for i in range(30))]
    Path("a.csv").write_text("\n".join(lines))
    Path("b.csv").write_text("\n".join(["Title", "x,y", "1,", "", "2,1", "3,9.25", "4,2"]))
    imrelm("fit a.csv --target y --method relm --n-hidden 9")
    assert imrelm("report a.imrelm b.csv").status == 0
    assert re.search(r"Unfamiliar in\s+6\s+9.25\s", Page("a.html").text)


def test_without_data_the_remembered_rows_are_drawn(imrelm):
    plant(60)[["temperature", "grade"]].to_csv("plant.csv", index=False)
    imrelm("fit plant.csv --target grade --n-hidden 20 --method guided")
    imrelm("report plant.imrelm --out whole.html")
    assert "poor" in Page("whole.html").pictures["Confusion matrix"]
    assert "temperature" in Page("whole.html").pictures["Feature importance"]
    save(load("plant.imrelm"), "small.imrelm", updatable=False)
    imrelm("report small.imrelm")
    assert "holds no predictions" in Page("small.html").text


def test_users_text_stays_text(imrelm):
    name, label = "<script>a()</script> $\\nope$ 温度", '"><b>{{ 7 * 7 }} $x^$'
    frame = (
        plant(60)[["temperature", "grade"]]
        .rename(columns={"temperature": name})
        .replace("good", label)
    )
    frame.to_csv("odd.csv", index=False)
    imrelm("fit odd.csv --target grade --n-hidden 20")
    assert imrelm("report odd.imrelm odd.csv").status == 0
    page = Page("odd.html")
    assert not page.tags & {"script", "b"}
    assert name in page.text and label in page.text
    assert name in page.pictures["Feature importance"]
    assert "Average precision" in page.text and "Warnings" not in page.text


def test_findings_are_listed_once_as_text(tmp_path):
    X, y = smooth(20)
    model = small(RELMRegressor).fit(X[:, :1], y)._model.without_state()
    finding = Finding("gap code", "'<b>x</b>' holds -999.", remedy=Remedy("Use NaN.", "Pass --na."))
    (tmp_path / "m.html").write_text(render_report(model, "m", None, [finding] * 2), "utf-8")
    page = Page(tmp_path / "m.html")
    assert page.text.count("'<b>x</b>' holds -999. Pass --na.") == 1
    assert "Gap code." in page.text and "b" not in page.tags


def test_several_targets_and_too_few_rows_for_wide_intervals(imrelm):
    plant(8)[["yield", "temperature", "line"]].to_csv("few.csv", index=False)
    imrelm("fit few.csv --target yield --target temperature --n-hidden 20")
    assert imrelm("report few.imrelm few.csv").status == 0
    shown = re.findall(r"\s(\d+)%\s+(\S+)", Page("few.html").text)
    assert [coverage for coverage, _ in shown] == ["50", "80"] * 2  # 90% needs nine rows.
    low, high = load("few.imrelm").predict_interval(plant(8), 0.8)
    reaches = [float(reach) for _, reach in shown[1::2]]
    assert reaches == pytest.approx((high - low).mean(axis=0), rel=1e-3)


def test_each_label_gets_its_pictures(imrelm):
    plant(8)[["temperature"]].assign(a=[0, 1] * 4, b=[0, 0, 1, 1] * 2).to_csv(
        "few.csv", index=False
    )
    imrelm("fit few.csv --target a --target b --n-hidden 20")
    assert imrelm("report few.imrelm few.csv").status == 0
    assert Page("few.html").text.count("Confusion matrix") == 2


def test_long_names_stay_apart():
    names = [
        f"Product grade family {letter} (export quality, as shipped from the mill)"
        for letter in "AB"
    ]

    def shown(names):
        draw_importance(ax := Figure().subplots(), names, np.ones(len(names)))
        return sorted(label.get_text() for label in ax.get_yticklabels())

    assert shown(names) == ["… family A (export…", "… family B (export…"]
    assert len(set(shown([*names, "other"]))) == 3


def test_shuffling_finds_the_columns_that_matter():
    X, _ = smooth(500)
    model = small(RELMRegressor).fit(X, 2 * X[:, 0] + X[:, 2])
    shares = model._model.shuffling_importance(Cells.of_numbers(X))
    assert shares == pytest.approx([0.8, 0, 0.2, 0], abs=0.05)


def test_the_growth_plot_shows_the_history_and_the_kept_depth():
    model = small(IMRELMRegressor).fit(*smooth(60))
    ax = Figure().subplots()
    assert plot_growth(model, ax) is ax
    curve, mark = ax.lines
    assert list(curve.get_ydata()) == [record["error"] for record in model.history_]
    assert list(mark.get_xdata()) == [model.n_layers_]


@pytest.mark.parametrize("flags", ["--method relm", "--method guided --lags 2"])
def test_a_spectrum_is_drawn_over_wavelength_and_is_one_bar(flags, imrelm):
    table = pd.read_csv(Path(__file__).parents[2] / "examples/flour.csv")[:30]
    table.drop(columns=table.filter(regex=r"\d[1-9]$|[1357]0$").columns).to_csv(
        "nir.csv", index=False
    )
    assert not imrelm(f"fit nir.csv --target protein --spectra auto --n-hidden 30 {flags}").status
    shown = imrelm("inspect nir.imrelm").out
    assert re.search(r"Spectrum: 12 channels \(.*(SNV|derivative)", shown)
    assert "1400" not in shown.split("Detail")[1]
    assert imrelm("report nir.imrelm nir.csv --out nir.html").status == 0
    pictures = Page("nir.html").pictures
    assert "1400" in pictures["Importance over wavelength"]
    bars = pictures["Feature importance"]
    assert "The spectrum" in bars and "temperature" in bars and not re.search(r"1\d{3}", bars)
