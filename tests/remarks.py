"""Tables with a column of remarks, in which one word tells the target."""

import numpy as np
import pandas as pd

# For each script: what joins words, two words that tell, and others.
SCRIPTS = {
    "English": (" ", "leaking sealed", "the pump was checked on night shift by crew after lunch"),
    "Russian": (" ", "течёт исправен", "насос проверен ночью бригадой после обеда снова вал цех"),
    "Hindi": (" ", "काम कीमा", "पंप की जाँच रात पाली में दल ने फिर से"),  # They differ only in vowels.
    "Chinese": ("", "泄漏 完好", "水泵 检查 夜班 班组 午后 再次 阀门 车间 轴承 记录"),
    "Thai": ("", "รั่วซึม ปกติดี", "ปั๊มน้ำ ตรวจสอบ กะดึก ทีมงาน ตอนบ่าย อีกครั้ง วาล์ว โรงงาน บันทึก"),
}


def remarks(rows, seed=0, script="English", noise=0.3):
    """Return X, and y = flow + 2·(the remark has the first telling word) + noise."""
    rng, (space, telling, others) = np.random.default_rng(seed), SCRIPTS[script]
    flow, kind = rng.normal(size=rows), rng.integers(2, size=rows)
    texts = [
        space.join(rng.permutation([telling.split()[k], *rng.choice(others.split(), 6)]))
        for k in kind
    ]
    X = pd.DataFrame({"flow": flow, "remark": texts})
    return X, flow + 2.0 * (kind == 0) + noise * rng.normal(size=rows)


def babble(rows, seed=0):
    """Return texts of so many different words that a linear model can learn each by heart."""
    rng = np.random.default_rng(seed)
    words = ["".join(letters) for letters in rng.choice(list("abcdefghijklmnop"), (3 * rows, 7))]
    return np.array([" ".join(["the", *rng.choice(words, 12)]) for _ in range(rows)], object)
