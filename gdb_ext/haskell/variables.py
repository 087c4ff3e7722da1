from gdb_ext.haskell.flow import Unit


def scopes(unit: Unit) -> list[int]:
    return []
