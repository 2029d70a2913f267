#!/usr/bin/env bash
# The bundle runs wherever it is unpacked, and takes nothing from this machine that another might lack.
source tests/support/test.sh

tests/bundle/pack.sh "$(dirname "$MOONFUSE")" "$scratch/bundle.tar.gz"
mkdir "$scratch/another place"
tar -C "$scratch/another place" -xzf "$scratch/bundle.tar.gz"
stand_ins=$(dirname "$MOONFUSE")/stand-ins
bundle=$(realpath "$scratch/another place/moonfuse")
MOONFUSE=$bundle/build/moonfuse MOONFUSE_CACHE=$scratch/cache

# Stands in for the compiler, and lists the files that it reads.
cat >"$scratch/cc" <<END
#!/usr/bin/env bash
[[ \$1 != --version ]] || exec gcc --version
exec gcc -H -Wl,--trace "\$@" &>>"$scratch/read"
END
chmod +x "$scratch/cc"

# foreign_libraries COMMAND...: those that Moonfuse loads from outside the bundle and the cache, besides glibc's and gcc's.
foreign_libraries() {
  LD_DEBUG=libs LD_DEBUG_OUTPUT=$PWD/loaded "$@" >/dev/null
  grep -l 'initialize program: .*/libexec/' loaded.* | xargs sed -n 's/.*calling init: //p' >libraries
  expect_contains "$(cat libraries)" "$bundle/lib/liblua"
  grep -v -e "^$scratch/" -e "^$bundle/" libraries | grep -Ev '/(ld-linux.*|libc|libm|libgcc_s|libstdc\+\+|libtinfo)\.so' || true
}

test_it_is_under_40_mb() { (($(stat -c %s "$scratch/bundle.tar.gz") < 40000000)); }

test_it_compiles_and_loads_only_its_own_files() {
  CC=$scratch/cc foreign_libraries moonfuse check mlp --blas always >foreign
  expect_empty "$(cat foreign)"
  expect_contains "$(cat libraries)" "$bundle/lib/libopenblas" "$bundle/lib/libgfortran"
  expect_contains "$(cat "$scratch/read")" "$bundle/runtime/include/moonfuse/kernel.h"
  expect_empty "$(grep -e "$root/" -e openblas "$scratch/read" | grep -vF "$bundle/" || true)"
}

test_it_runs_on_an_emulated_gpu() {
  LD_LIBRARY_PATH=$stand_ins foreign_libraries moonfuse check mlp --target cuda --blas always >foreign
  expect_equal "$(sed "s|^$stand_ins/||" foreign | sort -u | xargs)" "libcublas.so.13 libcuda.so.1 libnvrtc.so.13"
}

test_a_missing_library_would_be_noticed() {
  cp -rl "$bundle" damaged
  rm damaged/lib/libcsv*
  bundle=$(realpath damaged)
  expect_contains "$(foreign_libraries damaged/build/moonfuse --version)" libcsv
}

test_it_uses_its_own_graphs_even_through_a_link() {
  echo 'return "only in the bundle"' >"$bundle/graphs/moonfuse/marker.lua"
  echo 'error(require "moonfuse.marker", 0)' >marked.lua
  ln -s "$MOONFUSE" link
  expect_failure 1 "only in the bundle" ./link explain marked.lua
}

test_a_generated_folder_builds_against_it() {
  cp "$root"/tests/gen/project/*.lua .
  moonfuse gen line.lua --out out
  expect_empty "$(grep -F "$root/" out/Makefile || true)"
  # shellcheck source=tests/bundle/env.sh
  source "$bundle/env.sh"
  make -C out -j2 line_bench LDFLAGS=-Wl,--trace >linked
  expect_contains "$(<linked)" "$bundle/build/libmoonfuse_runtime.a"
  expect_contains "$(grep /libjansson linked)" "$bundle/lib/"
}

run_tests "$@"
