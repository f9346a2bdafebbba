# ./dev sanitize and ./dev fuzz. Sourced by ./dev.

# Builds targets into build-address/ or build-thread/: build_sanitized SANITIZER TARGET...
build_sanitized() {
  install_system_packages
  install_packages "libclang-rt-$llvm-dev"
  CC=clang-$llvm CXX=clang++-$llvm cmake -S . -B "build-$1" -G Ninja -DINDEXJIT_TESTS=ON \
    -DCMAKE_BUILD_TYPE=None -DINDEXJIT_QUICK=ON -DINDEXJIT_SANITIZE="$1" \
    --log-level=WARNING >/dev/null
  cmake --build "build-$1" --target "${@:2}"
  export ASAN_SYMBOLIZER_PATH=/usr/lib/llvm-$llvm/bin/llvm-symbolizer
  # LLVM's inline allocators poison memory that its uninstrumented libraries never unpoison.
  export ASAN_OPTIONS=allow_user_poisoning=0:allocator_may_return_null=1
  export UBSAN_OPTIONS=print_stacktrace=1
  export TSAN_OPTIONS=allocator_may_return_null=1:external_symbolizer_path=$ASAN_SYMBOLIZER_PATH
}

sanitize() {
  local sanitizer
  [ $# -gt 0 ] || set -- address thread
  for sanitizer in "$@"; do
    build_sanitized "$sanitizer" indexjit_tests
    "build-$sanitizer/tests/indexjit_tests" --gtest_brief=1
  done
}

# Runs one fuzzer. Its corpus, log and findings stay in build-address/fuzz/NAME/.
run_fuzzer() {
  local name=$1 seconds=$2 folder=build-address/fuzz/$1 seed count=0
  mkdir -p "$folder/corpus"
  if [ -f "tests/fuzz/${name}_seeds.txt" ]; then
    while IFS= read -r seed; do
      printf %s "$seed" >"$folder/corpus/seed-$((count += 1))"
    done <"tests/fuzz/${name}_seeds.txt"
  fi
  if "build-address/tests/fuzz/${name}_fuzzer" -max_total_time="$seconds" -max_len=128 -timeout=60 \
    -artifact_prefix="$folder/" "$folder/corpus" >"$folder/log" 2>&1; then
    echo "$name: $(tail -n 1 "$folder/log")"
  else
    echo "$name: found a fault; see $folder/log"
    return 1
  fi
}

fuzz() {
  local source job jobs=() status=0
  build_sanitized address fuzzers
  for source in tests/fuzz/*_fuzzer.cpp; do
    run_fuzzer "$(basename "$source" _fuzzer.cpp)" "${1:-600}" &
    jobs+=($!)
  done
  for job in "${jobs[@]}"; do wait "$job" || status=1; done
  return $status
}
