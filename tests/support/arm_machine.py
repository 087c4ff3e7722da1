"""Boots Debian's arm64 kernel under qemu-system-aarch64, for what needs ptrace or a kernel's core.

The guest has no network. It reads the toolchains and the built programs at the host's own paths,
and its console is a shell that runs one script at a time.
"""

import contextlib
import lzma
import os
import re
import select
import shutil
import stat
import subprocess
import time

from tests.support.building import BUILDS, ROOT, locked, missing, run, toolchain

# On the second, Debian's libraries sign their return addresses, which is much slower to emulate.
_PROCESSORS = {"plain": "cortex-a72", "signing": "max,pauth-impdef=on,sve=off,sme=off"}
_MODULES = ("netfs", "9pnet", "9pnet_virtio", "9p")
_DONE = re.compile(rb"@done (\d+)\s")
_INIT = """#!/busybox sh
for module in {modules}; do /busybox insmod /$module.ko; done
share() {{
  /busybox mkdir -p "/guest$2"
  /busybox mount -t 9p -o msize=512000,cache=$3 $1 "/guest$2"
}}
for folder in dev proc sys tmp busybox; do /busybox mkdir -p /guest/$folder; done
/busybox mount -t devtmpfs dev /guest/dev
/busybox mount -t proc proc /guest/proc
/busybox mount -t sysfs sys /guest/sys
{shares}
/busybox ln -s usr/bin /guest/bin
/busybox ln -s usr/lib /guest/lib
/busybox ln -s /proc/self/fd /guest/dev/fd
/busybox chroot /guest /bin/busybox --install -s /busybox
/busybox stty -echo
export PATH={kept}/bin:/usr/bin:/busybox HOME=/tmp LC_ALL=C.UTF-8 FUN_GDB_TRACEBACK=1
export PYTHONPATH={kept} XDG_CACHE_HOME={kept}/cache PYTHONPYCACHEPREFIX={kept}/bytecode
echo "@done 0"
while read -r script; do
  /busybox chroot /guest /bin/sh -e "$script" >"/guest$script.out" 2>&1 </guest/dev/null
  echo "@done $?"
done
"""


def _archive(files):
    """An initramfs of executable files, in the kernel's early-userspace/buffer-format.rst."""
    archive = b""
    for number, (name, data) in enumerate([*files.items(), ("TRAILER!!!", b"")], start=1):
        fields = (number, stat.S_IFREG | 0o755, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0)
        for part in (b"070701" + b"%08x" * 13 % fields + name.encode() + b"\0", data):
            archive += part + bytes(-len(part) % 4)
    return archive


def _install(kept):
    """Copy this checkout for the guest. Files keep their times, and so their compiled forms."""
    shutil.rmtree(kept / "gdb_ext", ignore_errors=True)
    shutil.copytree(ROOT / "gdb_ext", kept / "gdb_ext", ignore=shutil.ignore_patterns("*.pyc"))
    shutil.copytree(ROOT / "bin", kept / "bin", dirs_exist_ok=True)
    python = kept / "bin/fun-gdb-python"
    python.write_text(
        f"#!/usr/bin/python3\nimport sys\nsys.path[0] = {str(kept)!r}\n"
        "from gdb_ext.entry import main\nsys.exit(main())\n"
    )
    python.chmod(0o755)


class Machine:
    def __init__(self, process, folder, kept):
        self.folder = folder  # Both sides may write here. Scripts start in it.
        self._process = process
        self._kept = kept
        self._scripts = 0

    def index(self, binary):
        """Have the host fill the guest's cache with the parts of a binary's index."""
        load = f"source {self._kept}/gdb_ext/load.py"
        variables = {**os.environ, "XDG_CACHE_HOME": str(self._kept / "cache")}
        run(["gdb-multiarch", "-nx", "-batch", "-iex", load, binary], env=variables)

    def run(self, script, seconds=900):
        """Run a shell script, which must succeed. Return its output and errors."""
        self._scripts += 1
        path = self.folder / f"script-{self._scripts}"
        path.write_text(f"cd {self.folder}\n{script}\n")
        self._process.stdin.write(f"{path}\n".encode())
        status = self.wait(seconds)
        output = path.with_suffix(".out").read_text(errors="replace")
        assert status == 0, f"{script}\n{output}"
        return output

    def wait(self, seconds):
        console, deadline = b"", time.monotonic() + seconds
        while not (done := _DONE.search(console)):
            left = max(deadline - time.monotonic(), 0)
            is_ready = select.select([self._process.stdout], [], [], left)[0]
            part = os.read(self._process.stdout.fileno(), 4096) if is_ready else b""
            if not part:  # A late answer would be taken for the next script's.
                self._process.kill()
            assert part, f"the guest has hung or ended:\n{console.decode(errors='replace')}"
            console += part
        return int(done[1])


@contextlib.contextmanager
def booted(folder, processor):
    """Yield a running guest, which shares an empty folder with the host."""
    if not shutil.which("qemu-system-aarch64"):
        missing("qemu-system-aarch64 is not on PATH")
    root, kept = toolchain("arm64-linux"), BUILDS / f"arm-machine-{processor}"
    shares = [  # Each has the host's path, the guest's, the guest's caching, and qemu's options.
        (root / "usr", "/usr", "loose", ",readonly=on"),
        (root / "etc", "/etc", "loose", ",readonly=on"),
        (root.parents[1], root.parents[1], "loose", ",readonly=on"),
        (BUILDS, BUILDS, "mmap", ",readonly=on"),
        (kept, kept, "loose", ""),
        (folder, folder, "none", ""),
    ]
    mounts = (f"share s{at} '{path}' {cache}" for at, (_, path, cache, _) in enumerate(shares))
    init = _INIT.format(modules=" ".join(_MODULES), shares="\n".join(mounts), kept=kept)
    files = {"init": init.encode(), "busybox": (root / "usr/bin/busybox").read_bytes()}
    for name in _MODULES:
        (module,) = (root / "usr/lib/modules").rglob(f"{name}.ko.xz")
        files[f"{name}.ko"] = lzma.decompress(module.read_bytes())
    (folder / "initramfs").write_bytes(_archive(files))
    command = [
        *"qemu-system-aarch64 -M virt -m 2G -nodefaults -nic none -display none".split(),
        *("-serial", "stdio", "-no-reboot", "-cpu", _PROCESSORS[processor]),
        *("-kernel", *root.glob("boot/vmlinuz-*"), "-initrd", folder / "initramfs"),
        *("-append", "console=ttyAMA0 quiet panic=-1 mitigations=off cryptomgr.notests"),
    ]
    for at, (path, _, _, options) in enumerate(shares):
        command += ["-virtfs", f"local,path={path},mount_tag=s{at},security_model=none{options}"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with locked(kept):
        _install(kept)
        with subprocess.Popen(command, bufsize=0, **pipes) as process:
            try:
                machine = Machine(process, folder, kept)
                machine.wait(300)
                yield machine
                machine.run("sync")
            finally:
                process.kill()
