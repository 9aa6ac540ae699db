"""Draws how a network grows on scikit-learn's digits: python examples/growth_plot.py growth.png"""

import sys

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits

from imrelm import IMRELMClassifier, plot_growth

model = IMRELMClassifier(n_hidden=100, random_state=0).fit(*load_digits(return_X_y=True))
figure, ax = plt.subplots(figsize=(6, 3.2), layout="constrained")
plot_growth(model, ax).set_title("Handwritten digits, 100 nodes a layer")
figure.savefig(sys.argv[1], dpi=110)
