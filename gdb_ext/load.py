"""The file that gdbinit sources. It finds the package and registers it, and nothing else.

gdb runs this in its own Python's main module, which may not be the version that installed the
package. So the directory around the package stays off the module path, and no name is left behind.

`fun-gdb` first sets `fun_gdb_installation` to the installing interpreter and its folders of
packages. An editable install needs that, as no package lies beside this one.
"""


def _load_fun_gdb() -> None:
    import os
    import sys
    from importlib import import_module, machinery

    if "gdb_ext" not in sys.modules:
        here = os.path.dirname(os.path.realpath(_load_fun_gdb.__code__.co_filename))
        spec = machinery.PathFinder.find_spec("gdb_ext", [os.path.dirname(here)])
        assert spec is not None and spec.loader is not None
        package = type(sys)("gdb_ext")
        package.__spec__, package.__path__ = spec, [here]
        sys.modules["gdb_ext"] = package
        spec.loader.exec_module(package)
    if "fun_gdb_installation" in globals():
        python, folders = globals().pop("fun_gdb_installation")
        vars(sys.modules["gdb_ext"]).update(installed_python=python, site_packages=folders)
    import_module("gdb_ext.debugger.bootstrap").install()


if __name__ == "__main__":
    _load_fun_gdb()
    del _load_fun_gdb
