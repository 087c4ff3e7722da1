# shellcheck shell=sh disable=SC2034,SC2154
# The part of scripts/toolchain that fetches AArch64's programs, and the emulator that runs them.

# Debian 12's qemu-user is too old, and this one is linked statically.
fetch_qemu() {
  open_archive deb
  private_apt download qemu-user
  dpkg --fsys-tarfile qemu-user_*.deb | tar -x -C "$dir" ./usr/bin/qemu-aarch64
  result=$dir/usr/bin/qemu-aarch64
}

fetch_arm64() {
  case $name in arm64-pandoc-*) # This one is upstream's own static release.
    from_conda --platform linux-aarch64 --no-deps "pandoc==$series"
    result=$dir/bin/pandoc
    return ;;
  esac
  architecture=arm64
  root=$dir/root
  open_archive deb
  mkdir -p "$root/usr/lib" "$root/usr/bin"
  ln -s usr/lib "$root/lib"
  ln -s usr/bin "$root/bin"
  case $name in arm64-ghc-*) fetch_arm64_ghc ;; *) fetch_arm64_linux ;; esac
}

unpack_into_root() {
  for package in "$@"; do
    dpkg --fsys-tarfile "$package" | tar -x -C "$root" --keep-directory-symlink \
      --exclude='./usr/share/doc' --exclude='libHSCabal*.a' --exclude='libHSghc-9*.a'
  done
}

# GHC runs under qemu-user, and the C compiler that it calls is the host's cross-compiler.
fetch_arm64_ghc() {
  qemu=$("$script" qemu)
  private_apt download ghc libc6 libc6-dev libgmp10 libgmp-dev libffi8 libffi-dev libnuma1 \
    libnuma-dev libtinfo6 libgcc-s1 linux-libc-dev
  unpack_into_root ./*.deb
  settings=$(find "$root/usr/lib/ghc" -name settings)
  lib=${settings%/*}
  ln -sfn "$root/var/lib/ghc/package.conf.d" "$lib/package.conf.d"
  sed -i "s#/usr/lib/ghc/#$root&#g" "$root"/var/lib/ghc/package.conf.d/*.conf
  sed -i -e "s#\"[^\"]*aarch64-linux-gnu-gcc[-0-9]*\"#\"$dir/gcc\"#" \
    -e 's#"[^"]*/\(aarch64-linux-gnu-[^"]*\)"#"\1"#' "$settings"
  # The cross-compiler would otherwise prefer its own C library, which is older than GHC's.
  libc=$root/usr/lib/aarch64-linux-gnu
  cat >"$dir/gcc" <<WRAPPER
#!/bin/sh
exec aarch64-linux-gnu-gcc --sysroot=$root -B$libc -L$libc -Wl,-rpath-link,$libc \\
  -isystem $root/usr/include/aarch64-linux-gnu -isystem $root/usr/include -fno-use-linker-plugin "\$@"
WRAPPER
  libraries=$(find "$lib" -name 'libHS*.so' -printf '%h\n' | sort -u | tr '\n' :)
  emulate="exec $qemu -cpu cortex-a72 -L $root"
  printf '#!/bin/sh\n%s "$@"\n' "$emulate" >"$dir/run"
  run="$emulate -E LD_LIBRARY_PATH=$libraries$libc $root/usr/lib/ghc/bin"
  printf '#!/bin/sh\n%s/ghc -B%s "$@"\n' "$run" "$lib" >"$dir/ghc"
  printf '#!/bin/sh\n%s/ghc-pkg --global-package-db %s/package.conf.d "$@"\n' "$run" "$lib" \
    >"$dir/ghc-pkg"
  chmod +x "$dir/gcc" "$dir/run" "$dir/ghc" "$dir/ghc-pkg"
  "$dir/ghc-pkg" recache
  is_wanted_ghc "$dir/ghc" || fail "Debian $suite no longer has GHC $series for arm64"
  result=$dir/ghc
}

# A kernel, and a root with Python, gdb and a C compiler, for qemu-system-aarch64.
fetch_arm64_linux() {
  image=$(private_apt -s install --no-install-recommends linux-image-arm64 |
    awk '$1 == "Inst" && $2 ~ /^linux-image-[0-9]/ { print $2 }')
  private_apt install -y --download-only --no-install-recommends busybox-static coreutils dash gdb \
    gcc libc6-dev libgmp-dev libffi-dev libnuma-dev libtinfo6 python3 python3-pyelftools
  private_apt download "$image"
  unpack_into_root "$state"/cache/archives/*.deb ./*.deb
  result=$root
}
