# Each target makes its own environment, so Python and make are all that a machine needs.
PYTHON ?= python3
# More packages for the tests, such as torch or an older scikit-learn.
WITH ?=
# The installers compile nothing here, so let Python keep what it compiles for the processes that follow.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-lowest lint extras clean

demo: .venv-demo/ready
	mkdir -p build
	.venv-demo/bin/imrelm fit demo:digits:train --out build/digits.imrelm
	.venv-demo/bin/imrelm evaluate build/digits.imrelm demo:digits:test

test: .venv-test/ready
	$(MAKE) --no-print-directory -j2 lint extras
	.venv-test/bin/pytest -q -n auto --maxprocesses 4 --dist loadgroup

# Old releases use what their own newer dependencies have deprecated.
test-lowest: .venv-lowest/ready
	.venv-lowest/bin/pytest -q -n auto --maxprocesses 4 --dist loadgroup -W ignore::DeprecationWarning

lint: .venv-test/ready
	.venv-test/bin/ruff check .
	.venv-test/bin/ruff format --check .
	.venv-test/bin/mypy
	.venv-test/bin/lint-imports --no-cache

extras: .venv-test/ready
	$(if $(WITH),.venv-test/bin/pip install --quiet --no-compile $(WITH))

# uv installs in a fraction of pip's time, and can pick the lowest versions that are allowed.
.venv-test/ready .venv-lowest/ready: EXTRAS = [test]
.venv-lowest/ready: RESOLUTION = --resolution lowest-direct
.venv-%/ready: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check uv
	$(@D)/bin/uv pip install --quiet --python $(@D) $(RESOLUTION) --editable ".$(EXTRAS)"
	touch $@

clean:
	rm -rf .venv-demo .venv-test .venv-lowest build dist
