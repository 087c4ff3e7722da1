"""What an editor sees through gdb's DAP server.

The launch*.py files start a session; begin with launch.py. The dap_*.py files serve one that has
started; begin with dap_requests.py.
"""
