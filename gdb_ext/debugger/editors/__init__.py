"""What an editor sees through gdb's DAP server. Start with dap_requests.py."""
