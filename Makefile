PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
ARCH ?= steernet
PARTS := benchmarks cli client export runtime server sim_bridge traces train
# The tests' Debian packages. strace shows that nothing connects beyond loopback, Chromium opens the
# pages, and VISTA needs the rest. `make test APT=no` leaves the system alone.
PACKAGES := strace chromium chromium-driver ffmpeg libegl1 libegl-mesa0 libgl1-mesa-dri libglu1-mesa
APT ?= yes
# One thread each, so that no result depends on what the other processes are doing.
PYTEST := OMP_NUM_THREADS=1 "$(BIN)/pytest" --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: demo run install constraints protocol packages lint test test-full test-downloads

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

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv "$(VENV)"
	"$(BIN)/python" -m pip install --constraint constraints.txt --editable ".[dev]"
	touch "$@"

# Needs uv. It keeps the versions that still fit; `make constraints UPGRADE=--upgrade` takes the newest.
constraints:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.10 --no-annotate \
		--custom-compile-command "make constraints" --output-file constraints.txt --quiet $(UPGRADE)

protocol: install
	cd server/open_inference && "$(BIN)/python" -m grpc_tools.protoc -I. --descriptor_set_out=inference.binpb inference.proto

packages:
	@installed() { [ "$$(dpkg-query -Wf '$${db:Status-Status}' "$$1" 2>/dev/null)" = installed ]; }; \
	missing() { for each in $(PACKAGES); do installed $$each || printf ' %s' $$each; done; }; \
	if [ -n "$$(missing)" ] && [ "$(APT)" = yes ] && [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null; then \
		apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq $$(missing) >/dev/null; \
	fi; \
	[ -z "$$(missing)" ] || echo "Tests that lack a system package will skip. On Debian: sudo apt-get install$$(missing)"

# mypy names a package after its folder, so it is shown the checkout through a link.
lint: install
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	mkdir -p "$(VENV)/linked" && ln -sfn "$(CURDIR)" "$(VENV)/linked/steerline"
	cd "$(VENV)/linked" && "$(BIN)/mypy" --config-file "$(CURDIR)/pyproject.toml" $(PARTS:%=-p steerline.%)
	"$(BIN)/lint-imports" --no-cache

test: packages lint
	$(PYTEST) -m "not slow and not downloads"

test-full: packages lint
	$(PYTEST)

test-downloads: install
	"$(BIN)/pytest" -m downloads
