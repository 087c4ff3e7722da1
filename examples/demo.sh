#!/bin/sh
# Build the example, crash it, and show stock gdb's backtrace and then ours.
set -eu
top=$(cd "$(dirname "$0")/.." && pwd)
ghc=$(command -v ghc || "$top/scripts/toolchain" ghc-9.6)
out=$top/build/demo
mkdir -p "$out"
cd "$top/examples/shop"
gcc -g -c codec.c -o "$out/codec.o"
"$ghc" -v0 -g -outputdir "$out" Main.hs "$out/codec.o" -o "$out/shop"

backtrace() {
  "$1" -nx -q -batch -ex run -ex 'bt 10' "$out/shop" 2>&1 | grep -E '^(#|Backtrace|fun-gdb)'
}
echo "Stock gdb:"
backtrace "${GDB:-gdb}"
printf '\nWith fun-gdb:\n'
backtrace "$top/.venv/bin/fun-gdb"
printf '\nTo try it yourself: .venv/bin/fun-gdb build/demo/shop\n'
