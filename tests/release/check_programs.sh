# Builds C programs with a release's header, and its C++ example with today's, and runs them on
# today's library: check_programs.sh RELEASE INCLUDE LIBDIR DLPACK_INCLUDE
set -euo pipefail
release=$1 include=$2 libdir=$3 dlpack=$4
here=$(realpath "$(dirname "$0")")
header=$release/include/indexjit/indexjit_c.h
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export INDEXJIT_CACHE_DIR=$work/cache INDEXJIT_TIER=jit LD_LIBRARY_PATH=$libdir
flags=(-Wall -Wextra -Werror -idirafter "$dlpack")
# By the name that programs linked with the release ask for.
library=(-L"$libdir" -l:libindexjit.so.0)

echo "Every constant, field and function is as it was"
grep -v '^ *#\|^ *//' "$header" >code
grep -oP '\bINDEXJIT_\w+' code | sort -u | sed 's/.*/CONSTANT(&);/' >names.inc
grep -v '^static' code | grep -oP '\bindexjit_\w+(?=\()' | sed 's/.*/FUNCTION(&);/' >>names.inc
describe_abi() {
  cc "${flags[@]}" -I. -I"$1" "$here/describe_abi.c" "${library[@]}" -o describe_abi
  ./describe_abi
}
describe_abi "$release/include" >released
describe_abi "$include" >current
diff released current
# C refuses a second declaration of a function with other types.
{
  echo '#include <indexjit/indexjit_c.h>'
  grep -zoP '(?m)^(?!static|typedef)\w[\w *]* indexjit_\w+\([^;{]*;\n' code | tr -d '\0'
} >declarations.c
[ "$(grep -c ';$' declarations.c)" = "$(grep -c ^FUNCTION names.inc)" ]
cc "${flags[@]}" -I"$include" -fsyntax-only declarations.c

for source in "$here/short_structs.c" "$release/examples/embedding.c"; do
  cc "${flags[@]}" -I"$release/include" "$source" "${library[@]}" -o program
  ./program
done
c++ -std=c++20 "${flags[@]}" -I"$include" "$release/examples/tensor_demo.cpp" "${library[@]}" -o program
./program
