"""alex, from Debian's source package: a real program that none of us wrote."""

from tests.support.building import build, toolchain

PATHS_MODULE = """\
module Paths_alex (version, getDataDir) where
import Data.Version
version = makeVersion [0]
getDataDir = pure "data" :: IO FilePath
"""
BUILD = """\
printf '%s' "$0" > src/Paths_alex.hs &&
exec "$@" -v0 -g -w -rtsopts -XHaskell98 -XCPP -isrc -outputdir objects src/Main.hs -o main
"""
WAYS = [("9.0", "-O1"), ("9.6", "-O0"), ("9.10", "-O2 -threaded")]


def build_alex(series, flags):
    compiler = str(toolchain(f"ghc-{series}"))
    return build(toolchain("alex"), ["sh", "-c", BUILD, PATHS_MODULE, compiler, *flags.split()])
