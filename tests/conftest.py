"""`--only-gdb` is for the second run of the tests, under another gdb."""

_DRIVERS = {"debug", "session", "walk", "mi"}


def pytest_addoption(parser):
    parser.addoption("--only-gdb", action="store_true", help="skip modules that never run gdb")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--only-gdb"):
        items[:] = [item for item in items if _DRIVERS & vars(item.module).keys()]
