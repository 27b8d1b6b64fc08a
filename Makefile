PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
ARCH ?= steernet
PARTS := benchmarks cli client export runtime server sim_bridge traces train
# One thread each: two trainings that share cores otherwise slow each other many times over.
PYTEST := OMP_NUM_THREADS=1 "$(BIN)/pytest" --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: demo run install lint test test-full test-downloads

demo: install
	"$(BIN)/steerline" demo

# Train on TRACES, export, and drive and time the served bundle.
# It drives on TEST_TRACES or, without them, on the stretches of TRACES that training held out.
run: install
	@test -n "$(TRACES)" || { echo "Name your drives: make run TRACES=path/to/traces" >&2; exit 2; }
	"$(BIN)/steerline" train --arch $(ARCH) --traces "$(TRACES)" --out runs/$(ARCH) $(if $(STEPS),--steps $(STEPS))
	"$(BIN)/export-model" --run runs/$(ARCH) --out bundles/$(ARCH)
	"$(BIN)/steerline" drive bundles/$(ARCH) --traces $(if $(TEST_TRACES),"$(TEST_TRACES)","$(TRACES)" --held-out)
	"$(BIN)/steerline" bench bundles/$(ARCH)

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv "$(VENV)"
	"$(BIN)/python" -m pip install --editable ".[dev]"
	touch "$@"

# mypy names a package after its folder, so it is shown the checkout through a link.
lint: install
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	mkdir -p "$(VENV)/linked" && ln -sfn "$(CURDIR)" "$(VENV)/linked/steerline"
	cd "$(VENV)/linked" && "$(BIN)/mypy" --config-file "$(CURDIR)/pyproject.toml" $(PARTS:%=-p steerline.%)
	"$(BIN)/lint-imports" --no-cache

test: lint
	$(PYTEST) -m "not slow and not downloads"

test-full: lint
	$(PYTEST)

test-downloads: install
	"$(BIN)/pytest" -m downloads
