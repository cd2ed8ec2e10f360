VENV := $(CURDIR)/.venv
BIN := $(VENV)/bin
# The first of micromamba, mamba and conda that is installed.
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))) $(MAMBA_EXE) $(CONDA_EXE))
WORKERS ?= 2
# A built checkout of Detectron2 to use in place of conda-forge's: make test DETECTRON2=/path
ifdef DETECTRON2
export PYTHONPATH := $(abspath $(DETECTRON2))$(if $(PYTHONPATH),:$(PYTHONPATH))
ifeq ($(wildcard $(DETECTRON2)/detectron2/_C*),)
$(error $(DETECTRON2) is no built checkout of Detectron2: see docs/install.md)
endif
endif

# Modules are compiled when first imported, which is quicker than pip's compiling them all.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: env test lint demo

env: .venv/.ready

# The tests' models are too small to gain from threads, so each worker has one. The files are
# taken in their own order, which starts with the slow ones.
test: lint
	OMP_NUM_THREADS=1 "$(BIN)/pytest" -q --numprocesses $(WORKERS) --dist loadfile \
		--no-loadscope-reorder $(TESTS)

lint: env
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/lint-imports" --no-logo
	"$(BIN)/mypy"

demo: env
	"$(BIN)/python" tools/demo.py

.venv/.ready: environment.yml requirements-dev.txt setup.py
ifeq ($(CONDA),)
	@echo "Detectron2 comes from conda-forge, and none of micromamba, mamba or conda is on PATH."
	@echo "Install one (https://mamba.readthedocs.io), or use your own Detectron2: docs/install.md."
	@exit 1
endif
	@if [ -n "$$(ls -A .venv 2>/dev/null)" ] && [ ! -e .venv.made-by-make ]; then \
		echo ".venv/ was not made by this Makefile: move it away, then run make again."; exit 1; fi
	touch .venv.made-by-make
	rm -rf .venv
	CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true \
		"$(CONDA)" env create --quiet --prefix "$(VENV)" --file environment.yml
	"$(BIN)/python" -m pip install --quiet --no-compile --no-warn-conflicts --root-user-action ignore \
		--requirement requirements-dev.txt --editable ".[train]"
	@# For its copy of the PAGE schema, which the tests hold our output to.
	"$(BIN)/python" -m pip install --quiet --root-user-action ignore --no-deps ocrd==3.13.3
	touch $@
