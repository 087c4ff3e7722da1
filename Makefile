VENV := .venv
BIN := $(VENV)/bin
TOOLCHAINS := ghc-9.0 ghc-9.6 ghc-9.10 ghc-8.10 mlton alex pandoc-3.6.4 arm64-ghc-9.6 \
  gdb-12 gdb-14 gdb-15 gdb-16 gdb-17 gdb-newest \
  libraries-9.0 libraries-9.6 libraries-9.10 testing-9.0 testing-9.6 testing-9.10
PYTEST := $(BIN)/pytest --durations=30
# The markers of the tests that have targets of their own.
LONG := editor or releases or aarch64
CASES := spread
CASES_AGAIN := sample
# ARGS may leave one of the runs with no test, for which pytest exits with 5.
MAY_BE_NONE := $(if $(ARGS),|| [ $$? = 5 ])

.PHONY: demo test matrix quick oracle projects releases healthy packages expressions history lint aarch64
.PHONY: bench packages-demo packages-test packages-aarch64 toolchains clean

demo: packages-demo
	@$(MAKE) -s $(VENV)/.installed
	@examples/demo.sh

test: packages-test
	@$(MAKE) -s lint toolchains
	$(PYTEST) -n auto -m 'not (alone or $(LONG))' --cases $(CASES) $(ARGS) $(MAY_BE_NONE)
	$(PYTEST) -m 'alone and not ($(LONG))' --cases $(CASES) $(ARGS) $(MAY_BE_NONE)
ifndef GDB
	newest=$$(scripts/toolchain gdb-newest) && \
	  GDB=$$newest $(PYTEST) -n auto -m 'gdb and not (once or $(LONG))' --cases $(CASES_AGAIN) \
	  --ignore tests/fuzz --ignore tests/oracle $(ARGS) $(MAY_BE_NONE)
endif

matrix:
	@$(MAKE) test CASES=all CASES_AGAIN=one-build

releases: packages-test
	@$(MAKE) -s $(VENV)/.test-tools
	$(PYTEST) tests/releases -m 'releases or not releases' $(ARGS)

aarch64: packages-test packages-aarch64
	@$(MAKE) -s $(VENV)/.test-tools
	$(PYTEST) tests/aarch64 -m 'aarch64 or not aarch64' $(ARGS) $(MAY_BE_NONE)
	$(PYTEST) -n auto --processor aarch64 --cases $(CASES) tests/debug_build tests/history \
	  $(ARGS) $(MAY_BE_NONE)

healthy: packages-test
	@$(MAKE) -s $(VENV)/.test-tools
	$(BIN)/python -m tests.healthy $(ARGS)

quick: lint
	$(BIN)/pytest tests/unit $(ARGS)

oracle: packages-test
	@$(MAKE) -s $(VENV)/.test-tools toolchains
	$(BIN)/python -m tests.oracle $(ARGS)

projects: packages-test
	@$(MAKE) -s $(VENV)/.test-tools
	cabal=$$(scripts/toolchain cabal-newest) && stack=$$(scripts/toolchain stack-newest) && \
	  PATH=$${cabal%/*}:$${stack%/*}:$$PATH $(PYTEST) tests/projects $(ARGS)

packages: packages-test
	@$(MAKE) -s $(VENV)/.test-tools
	$(BIN)/python -m tests.packages $(ARGS)

expressions: packages-test
	@$(MAKE) -s $(VENV)/.test-tools toolchains
	$(BIN)/python -m tests.expressions.generated $(ARGS)

history: packages-test
	@$(MAKE) -s $(VENV)/.test-tools toolchains
	$(BIN)/python -m tests.history.accuracy $(ARGS)

lint: $(VENV)/.test-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: packages-test
	@$(MAKE) -s $(VENV)/.test-tools
	$(BIN)/python -m bench $(ARGS)

packages-demo packages-test packages-aarch64: packages-%:
	@scripts/system-packages $*

# The tests name each one that is missing: they skip what needs it, or in CI, fail.
toolchains:
	@printf '%s\n' $(TOOLCHAINS) | xargs -P 3 -n 1 scripts/toolchain >/dev/null || true

$(VENV)/.installed: pyproject.toml bin/fun-gdb
	python3 -m venv $(VENV)
	$(BIN)/pip install -q -e .
	@touch $@

$(VENV)/.test-tools: $(VENV)/.installed
	$(BIN)/pip install -q -e '.[test]'
	@touch $@

clean:
	rm -rf build dist $(VENV) *.egg-info

include editors/editors.mk
