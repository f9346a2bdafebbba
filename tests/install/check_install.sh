# Installs a build, moves it, and uses it from outside the tree: check_install.sh SOURCE BUILD LIBDIR
set -euo pipefail
source=$1 build=$2 libdir=$3
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export INDEXJIT_CACHE_DIR=$work/cache INDEXJIT_TIER=jit
strict="-Wall -Wextra -Wpedantic -Werror"

expect_none() {
  [ -z "$2" ] || { printf '%s:\n%s\n' "$1" "$2" >&2; exit 1; }
}

cmake --install "$build" --prefix "$work/staged" >/dev/null
mv staged prefix
library=prefix/$libdir/libindexjit.so

diff -r "$source/licenses" prefix/share/doc/indexjit/licenses

symbols=$(nm --dynamic --defined-only --demangle "$library" | cut -d' ' -f3-)
expect_none "the library exports symbols that are not its own" \
  "$(grep -vE '^(indexjit_|((typeinfo|typeinfo name|vtable) for )?indexjit::)' <<<"$symbols")"
declared=$(grep -v '^ *//\|^static inline' prefix/include/indexjit/indexjit_c.h | grep -oP '\bindexjit_\w+(?=\()')
expect_none "the C header and the library differ in these functions" \
  "$(comm -3 <(sort -u <<<"$declared") <(grep ^indexjit_ <<<"$symbols" | sort))"
needed=$(objdump -p "$library" | awk '$1 == "NEEDED" { print $2 }')
expect_none "the library needs more than the C and C++ runtimes" \
  "$(grep -vE '^(lib(c|m|dl|pthread|gcc_s|stdc\+\+)\.so|ld-linux)' <<<"$needed")"
expect_none "installed files name the source or build folder" \
  "$(grep -rlIF -e "$source/" -e "$build/" prefix)"

for example in c/embedding cpp/tensor_demo; do
  folder=${example%/*}
  cp -r "$source/examples/$folder" .
  CFLAGS=$strict CXXFLAGS=$strict cmake -S "$folder" -B "$folder/build" -DCMAKE_PREFIX_PATH="$work/prefix" >/dev/null
  cmake --build "$folder/build"
  "$folder/build/${example#*/}"
done

export PKG_CONFIG_PATH=$work/prefix/$libdir/pkgconfig
cc -std=c99 $strict $(pkg-config --cflags indexjit) -fsyntax-only -x c - <<<'#include <indexjit/indexjit_c.h>'
cc $strict c/embedding.c $(pkg-config --cflags --libs indexjit) -o by_pkg_config
log=$(INDEXJIT_LOG=info LD_LIBRARY_PATH=prefix/$libdir ./by_pkg_config 2>&1)
grep "loaded from disk" <<<"$log"
expect_none "a second process compiled again" "$(grep "compiled in" <<<"$log")"
