# The VS Code extension, and the tests that drive real editors. The Makefile includes this.
VSCODE := editors/vscode

.PHONY: vsix editors

vsix: $(VSCODE)/fun-gdb.vsix

$(VSCODE)/fun-gdb.vsix: $(VSCODE)/node_modules/.package-lock.json $(wildcard $(VSCODE)/src/*) \
  $(VSCODE)/package.json $(VSCODE)/tsconfig.json $(VSCODE)/README.md
	cd $(VSCODE) && npm run package

$(VSCODE)/node_modules/.package-lock.json: $(VSCODE)/package-lock.json
	cd $(VSCODE) && npm ci --ignore-scripts

editors: packages-test packages-editors vsix
	@$(MAKE) -s $(VENV)/.editor-tools
	cd $(VSCODE) && npm run lint
	$(BIN)/pytest -m editor $(ARGS)

.PHONY: packages-editors
packages-editors:
	@scripts/system-packages editors

$(VENV)/.editor-tools: $(VENV)/.test-tools
	$(BIN)/pip install -q -e '.[editors]'
	@touch $@
