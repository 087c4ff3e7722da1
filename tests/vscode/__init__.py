"""The VS Code extension, in code-server and Chromium. `make editors` runs these."""
