"""A terminal for a command's standard error, which is the only place where it shows progress."""

import errno
import os
import tty


class Terminal:
    def __enter__(self):
        self._screen, self.descriptor = os.openpty()
        tty.setraw(self.descriptor)
        self._shown = b""
        return self

    def __exit__(self, *error):
        os.close(self._screen)
        if self.descriptor is not None:
            os.close(self.descriptor)

    def wait_for(self, text):
        """Return once the command, which must have been started, has written some text."""
        self.wait_until(lambda shown: text in shown)

    def wait_until(self, is_ready):
        """Return once all that the command has written meets a condition."""
        while not is_ready(self._shown.decode(errors="replace")):
            assert self._read(), self._shown

    def everything(self):
        """Return all that the command wrote, once it has ended."""
        while self._read():
            pass
        return self._shown.decode()

    def _read(self):
        if self.descriptor is not None:  # The output ends when the last writer closes it.
            os.close(self.descriptor)
            self.descriptor = None
        try:
            part = os.read(self._screen, 1 << 16)
        except OSError as error:
            if error.errno != errno.EIO:
                raise
            return False
        self._shown += part
        return bool(part)
