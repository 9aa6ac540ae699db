"""The pieces of the text read-out, against their literal forms."""

import uuid

import numpy as np
import pytest
from remarks import SCRIPTS, babble, remarks
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge

from imrelm.text.choosing import is_free_text
from imrelm.text.fitting import NO_FOLD, cross_fit
from imrelm.text.readout import PIECE, Vocabulary, pairs, pieces, words


def texts_of(items):
    return np.array(list(items), object)


def dense(features):
    return features @ np.eye(features.shape[1], dtype=np.float32)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Didn't SEAL, re-ordered!", ["didnt", "seal", "re", "ordered", "!"]),
        ("ＰＵＭＰ Straße cafe\u0301👍", ["pump", "strasse", "café", "👍"]),
        ("पंप की जाँच", ["पंप", "की", "जाँच"]),
        ("P101泄漏。ポンプ", ["p101", "泄", "漏", "ポ", "ン", "プ"]),
        ("a\0b\n#c \ud800", ["a", "b", "c"]),
        (None, []),
    ],
)
def test_words(text, expected):
    assert words(text) == expected


def test_the_product_is_tf_idf():
    rng, stems = np.random.default_rng(0), ["leak", "leaks", "leaking", "seal", "sealed", "pump"]
    texts = texts_of([*(" ".join(rng.permutation(stems)[:3]) for _ in range(30)), "leakage", "…"])

    def terms(text):
        own = words(text)
        return own + pairs(own) + [piece for word in own for piece in pieces(word)]

    literal = TfidfVectorizer(analyzer=terms, min_df=2, norm=None).fit(texts)
    names = literal.get_feature_names_out()
    expected = literal.transform(texts).toarray() * [0.25 if PIECE in n else 1 for n in names]
    expected /= np.maximum(np.linalg.norm(expected, axis=1, keepdims=True), 1e-9)
    vocabulary = Vocabulary.of(texts, 1000)
    assert vocabulary.terms.split("\n") == list(names)
    assert "leakage" not in names
    assert expected[-2].any()
    np.testing.assert_allclose(dense(vocabulary.features(texts)), expected, atol=1e-6)


def test_cross_fitting_equals_a_ridge_for_each_fold():
    X, y = remarks(60)
    texts, rng = X["remark"].to_numpy(object), np.random.default_rng(0)
    features, weight = Vocabulary.of(texts, 1000).features(texts), rng.uniform(0.5, 2, 60)
    folds, x = np.where(np.arange(60) < 50, np.arange(60) % 3, NO_FOLD), dense(features)
    weight /= weight[:50].mean()

    def literal(alpha):
        by_fold = []
        for fold in range(3):
            own = weight * ~np.isin(folds, [fold, NO_FOLD])
            ridge = Ridge(alpha, fit_intercept=False).fit(x, y - np.average(y, weights=own), own)
            by_fold.append(ridge.predict(x))
        return np.where(folds < 0, np.mean(by_fold, axis=0), np.array(by_fold)[folds, range(60)])

    found = cross_fit(features, y[:, None], weight, folds)
    gaps = [abs(found.scores[:, 0] - literal(alpha)).max() for alpha in (10, 3, 1, 0.3, 0.1)]
    assert min(gaps) < 0.01
    np.testing.assert_allclose((features @ found.weights)[50:], found.scores[50:], atol=1e-5)


@pytest.mark.parametrize("script", SCRIPTS)
def test_text_is_found_among_gaps_and_a_stock_phrase(script):
    own = remarks(40, script=script)[0]["remark"]
    assert is_free_text(texts_of([*own, *[None, "No remarks"] * 500]))


def test_categories_identifiers_and_codes_are_not_text():
    rng = np.random.default_rng(0)

    def letters(count):
        return "".join(rng.choice(list("ABCDEFGHIJKLMNOPQRSTUVWXYZ"), count))

    names, sentences = [letters(6) for _ in range(60)], babble(40)
    makers = {
        "long levels": lambda: rng.choice(sentences),
        "uuids": lambda: str(uuid.UUID(bytes=rng.bytes(16))),
        "serial numbers": lambda: f"Work order {rng.integers(10**6)} of 2024",
        "keys": lambda: " ".join(letters(4) for _ in range(5)),
        "paths": lambda: "/".join(rng.choice(names, 6)),
        "people": lambda: f"{rng.choice(names)} {letters(1)} {rng.choice(names)}",
        "Chinese names": lambda: "".join(rng.choice(list("王李张刘陈杨黄赵伟芳娜敏静丽强磊"), 3)),
        "gaps": lambda: None,
    }
    for rows in 300, 2000:
        columns = {name: texts_of(make() for _ in range(rows)) for name, make in makers.items()}
        assert [name for name, texts in columns.items() if is_free_text(texts)] == []
