PYTHON ?= python3
BIN = .venv/bin
# Libraries are installed without bytecode, which is quicker. Their first import must then be free to write it.
unexport PYTHONDONTWRITEBYTECODE
PARALLEL = -n 3 --dist loadfile --no-loadscope-reorder

.PHONY: demo demo-text demo-inspection docs test-quick test test-slow test-lowest test-label-studio simulate lint lock benchmarks

demo: .venv/installed
	$(BIN)/liveforest demo $(if $(FOLDER),"$(FOLDER)")

demo-text: .venv/installed
	$(BIN)/liveforest demo --text $(if $(TEXTS),"$(TEXTS)") $(if $(LABEL),--label "$(LABEL)")

demo-inspection: .venv/installed
	$(BIN)/liveforest demo --inspection $(if $(FOLDER),"$(FOLDER)")

test: .venv/installed-test .tools/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest $(PARALLEL) -m "not slow"

# The longest faults of real processes, and second cases of long tests.
test-slow: .venv/installed-test .tools/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 3 -m slow

# What needs no server, browser or backbone.
test-quick: .venv/installed-test
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 tests/data tests/forest tests/model tests/test_layout.py

# With each direct dependency at its lower bound, in an environment of its own.
test-lowest: .venv/installed-release .tools/installed
	$(BIN)/uv venv --clear --python $(BIN)/python build/lowest
	$(BIN)/uv pip install --python build/lowest --resolution lowest-direct -e ".[vision]"
	$(BIN)/uv pip install --python build/lowest axe-playwright-python greenlet hypothesis jsonschema kubernetes-validate playwright pytest "pytest-xdist>=3.8" "tritonclient[http]" uv
	OMP_NUM_THREADS=1 build/lowest/bin/pytest $(PARALLEL)

# Against Label Studio itself, which gets an environment of its own.
test-label-studio: .venv/installed-test
	test -x build/label-studio/bin/label-studio || { $(BIN)/uv venv --clear --python $(BIN)/python build/label-studio \
		&& $(BIN)/uv pip install --python build/label-studio label-studio; }
	$(BIN)/pytest tests/service/with_label_studio.py

docs: .venv/installed
	$(BIN)/python docs/generate.py

simulate: .venv/installed-test
	$(BIN)/python tests/support/simulation.py --schedules 10000

# The image's versions. CUDA's libraries are left out: a CUDA build of torch pins its own.
lock: .venv/installed-release
	$(BIN)/uv pip compile pyproject.toml --no-header --no-annotate --python-version 3.11 --python-platform linux \
		| grep -vE '^(nvidia-|cuda-|triton=)' > deploy/requirements.txt

# mypy needs the packages under their import names, which build/mypy gives it as links.
lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/mypy && mkdir -p build/mypy/liveforest
	cd build/mypy/liveforest && ln -s $(addprefix ../../../,$(wildcard core/*.py) clients data encoders forest model service store vision workers) .
	MYPYPATH=build/mypy $(BIN)/mypy -p liveforest

benchmarks: .venv/installed-benchmarks .tools/installed
	$(BIN)/python -m benchmarks.few_labels --data "$(DATA)"
	$(BIN)/python -m benchmarks.forest --data "$(DATA)"
	$(BIN)/python -m benchmarks.regression --data "$(DATA)"
	$(BIN)/python -m benchmarks.text --data "$(DATA)"
	$(BIN)/python -m benchmarks.service --data "$(DATA)"
	$(BIN)/python -m benchmarks.tuning --data "$(DATA)"
	$(BIN)/python -m benchmarks.trust --data "$(DATA)"
	$(BIN)/python -m benchmarks.day --data "$(DATA)"
	$(BIN)/python -m benchmarks.automation --data "$(DATA)"
	$(BIN)/python -m benchmarks.inspection --data "$(DATA)"
	$(BIN)/python -m benchmarks.no_labels --data "$(DATA)"
	$(BIN)/python -m benchmarks.ceiling --data "$(DATA)"
	$(BIN)/python -m benchmarks.vision --data "$(DATA)"

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -e .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install uv
	$(BIN)/uv pip install --python $(BIN)/python -e ".[$*]"
	touch $@ .venv/installed

.tools/installed: tests/install_programs.py | .venv/installed-test
	$(BIN)/python tests/install_programs.py
	touch $@
