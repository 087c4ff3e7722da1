import pytest

from tests.support import arm


@pytest.fixture
def emulated():
    """Makes the usual helpers build for AArch64, and debug under qemu-user."""
    with arm.emulating():
        yield
