# Each target sets up what it needs in .venv, and recompiles only the C++ that has changed.

PYTHON ?= python3
VENV ?= .venv
PEERS ?= build/peers
LIBRARIES ?= build/libraries
# Further arguments, as in: make test PYTEST_FLAGS="-k fork"; make bench RACE_FLAGS="--networks minilm"
PYTEST_FLAGS ?=
RACE_FLAGS ?=
NPBENCH_FLAGS ?= --runtimes mxlite numba numexpr
# A clone of https://github.com/spcl/npbench. Without one, `make bench` leaves NPBench out.
NPBENCH ?=
# A folder with the package llama_cpp, built for this CPU. Without one, `make bench` times generation alone.
LLAMA ?=
# Those for which `make dist` makes wheels, as in: make dist PYTHONS="python3.10 python3.13"
PYTHONS ?= $(PYTHON)

BIN := $(VENV)/bin
INSTALL := -m pip install --quiet --disable-pip-version-check
COMPILE := $(BIN)/python setup.py --quiet build_ext --inplace
# These would hold NumPy's BLAS to other kernels than it picks for this CPU.
UNTUNED := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE
# The suites time PyTorch, Numba and numexpr in the same process as mxlite.
PEER_PACKAGES = $$(echo $(PEERS)/lib/python*/site-packages)

.PHONY: demo test lint bench libraries fuzz sanitize matrix matrix-slice arm dist extension clean
.NOTPARALLEL:

demo: extension
	$(BIN)/python docs/examples/demo.py

# Many tests start Python, and with PYTHONDONTWRITEBYTECODE each would compile the package again.
# Whole files go to each of up to four processes. PYTEST_FLAGS="-n 0" runs all in one.
test: extension $(VENV)/has-test
	$(BIN)/python -m compileall -q mxlite
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile $(PYTEST_FLAGS)

lint: $(VENV)/has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	find include kernels -name '*.h' -o -name '*.cc' | xargs $(BIN)/clang-format --dry-run --Werror
	$(BIN)/lint-imports --no-cache --no-logo

bench: extension $(VENV)/has-test $(PEERS)/has-peers
	$(UNTUNED) PYTHONPATH=$(PEER_PACKAGES) $(BIN)/python -m pytest tests/benchmarks tests/hazards/test_neighbours.py $(PYTEST_FLAGS)
	$(UNTUNED) $(BIN)/python -m tests.benchmarks.race --peers-python $(PEERS)/bin/python $(RACE_FLAGS)
	$(UNTUNED) $(BIN)/python -m tests.benchmarks.race --peers-python $(PEERS)/bin/python --int8
	$(UNTUNED) PYTHONPATH=$(PEER_PACKAGES) $(BIN)/python -m tests.benchmarks.int8_accuracy
	$(UNTUNED) $(BIN)/python -m tests.benchmarks.np_encoder
	$(UNTUNED) $(BIN)/python -m tests.benchmarks.decoding --peers-python $(PEERS)/bin/python
	$(UNTUNED) PYTHONPATH=$(PEER_PACKAGES) $(BIN)/python -m tests.benchmarks.generation $(if $(LLAMA),--llama $(LLAMA))
	$(UNTUNED) $(BIN)/python -m tests.benchmarks.training --peers-python $(PEERS)/bin/python
	$(UNTUNED) PYTHONPATH=$(PEER_PACKAGES) $(BIN)/python -m tests.benchmarks.onnx_models
ifneq ($(NPBENCH),)
	$(UNTUNED) PYTHONPATH=$(PEER_PACKAGES) $(BIN)/python -m tests.benchmarks.npbench $(NPBENCH) $(NPBENCH_FLAGS)
	$(UNTUNED) PYTHONPATH=$(PEER_PACKAGES) $(BIN)/python -m tests.benchmarks.element_loops --npbench $(NPBENCH) $(NPBENCH_FLAGS)
endif

libraries: extension $(VENV)/has-test $(LIBRARIES)/mxlite/has-libraries $(LIBRARIES)/mxnet/has-libraries
	MXLITE_PYTHON=$(LIBRARIES)/mxlite/bin/python MXNET_PYTHON=$(LIBRARIES)/mxnet/bin/python \
		$(BIN)/python -m pytest tests/libraries $(PYTEST_FLAGS)
	$(UNTUNED) $(BIN)/python -m tests.benchmarks.forecasting $(LIBRARIES)/mxlite/bin/python $(LIBRARIES)/mxnet/bin/python

fuzz: extension $(VENV)/has-test
	$(BIN)/python -m tests.fuzz.programs --count 100000
	$(BIN)/python -m tests.fuzz.readers --minutes 10

sanitize matrix arm: extension $(VENV)/has-test
	PYTHON=$(BIN)/python PYTEST_FLAGS='$(PYTEST_FLAGS)' .ci/$@

matrix-slice: extension $(VENV)/has-test
	PYTHON=$(BIN)/python .ci/matrix --slice

dist: $(VENV)/has-dist
	PYTHON=$(BIN)/python .ci/dist $(PYTHONS)

extension: $(VENV)/has-mxlite
	$(COMPILE)

clean:
	rm -rf .venv build dist *.egg-info mxlite/_libs mxlite/*.so .*_cache .benchmarks .hypothesis
	find docs mxlite tests -name __pycache__ -prune -exec rm -r {} +

# pip's isolated builds would find their headers in a new place each time, and recompile. So the build's
# requirements are installed here, and the compiler runs before pip, which would hide its progress.
$(VENV)/has-mxlite: pyproject.toml build_backend.py
	$(PYTHON) -m venv $(VENV)
	sed -n '/^requires = \[/,/^]/s/^ *"\(.*\)",$$/\1/p' pyproject.toml > $(VENV)/build-requirements.txt
	$(BIN)/python $(INSTALL) --requirement $(VENV)/build-requirements.txt
	$(BIN)/python -c 'import build_backend; print(*build_backend.onednn_requirements())' >> $(VENV)/build-requirements.txt
	$(BIN)/python $(INSTALL) --requirement $(VENV)/build-requirements.txt
	$(COMPILE)
	$(BIN)/python $(INSTALL) --no-build-isolation --editable .
	touch $@

$(VENV)/has-test $(VENV)/has-lint: $(VENV)/has-%: $(VENV)/has-mxlite
	$(BIN)/python $(INSTALL) --no-build-isolation --editable '.[$*]'
	touch $@

# The wheels have a compiler of their own, so this needs no build.
$(VENV)/has-dist:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python $(INSTALL) 'auditwheel>=6.8' build patchelf wheel
	touch $@

$(PEERS)/has-peers: tests/benchmarks/peers.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python $(INSTALL) --requirement $<
	touch $@

$(LIBRARIES)/%/has-libraries: $(addprefix tests/libraries/requirements/,%.txt libraries.txt bare.txt)
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python $(INSTALL) --requirement $< --requirement $(<D)/libraries.txt
	$(@D)/bin/python $(INSTALL) --no-deps --no-build-isolation --requirement $(<D)/bare.txt
	touch $@
