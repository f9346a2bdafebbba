# ./dev test-arm. Sourced by ./dev.

# Unpacks Debian's arm64 packages into a folder. apt gets lists of its own for that, so the system's
# packages and architectures stay as they are.
unpack_arm_packages() {
  local root=$1 state=$1.apt file link
  local packages=("libstdc++-$(g++ -dumpversion)-dev" zlib1g-dev libzstd-dev libspdlog-dev
    libcli11-dev libdlpack-dev libgtest-dev libgmock-dev libbenchmark-dev)
  local wanted="llvm-$llvm-dev ${packages[*]}"
  [ "$(cat "$root/installed" 2>/dev/null)" != "$wanted" ] || return 0
  echo "Unpacking arm64 packages into ${root#"$PWD/"}: $wanted"
  rm -rf "$root" "$state"
  mkdir -p "$root" "$state"/{lists,archives}/partial
  touch "$state/status"
  # The system's hooks would clean its own cache.
  printf '#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n' >"$state/conf"
  local apt=(apt-get -qq -c "$state/conf" -o APT::Architecture=arm64 -o APT::Architectures=arm64
    -o Dir::State="$state" -o Dir::State::status="$state/status" -o Dir::Cache="$state"
    -o APT::Sandbox::User="$(id -un)" -o Debug::NoLocking=true)
  "${apt[@]}" update
  "${apt[@]}" install --download-only --no-install-recommends "${packages[@]}" >/dev/null
  # Without its dependencies, which are programs and shared libraries that we don't link.
  (cd "$state/archives" && "${apt[@]}" download "llvm-$llvm-dev")
  for file in "$state"/archives/*.deb; do dpkg-deb --extract "$file" "$root"; done
  find "$root" -type l -lname '/*' | while IFS= read -r link; do
    ln -sfn "$root$(readlink "$link")" "$link"
  done
  [ -e "$root/lib" ] || ln -s usr/lib "$root/lib"
  rm -rf "$state"
  echo "$wanted" >"$root/installed"
}

# QEMU's newest core without SVE, as Linux shows a Neoverse V2 when it is told to leave SVE off.
# QEMU looks for every file in the folder of -L first, and LLVM reads the CPU's name from this one.
pose_as_neoverse_v2() {
  mkdir -p "$1/proc"
  ln -sfn ../sysroot/lib ../sysroot/usr "$1"
  printf '%s\t: %s\n' processor 0 Features 'fp asimd crc32 atomics' 'CPU implementer' 0x41 \
    'CPU part' 0xd4f >"$1/proc/cpuinfo"
}

# Cross-builds the C++ tests into build-arm/, and runs them under QEMU, with any further arguments.
test_arm() {
  install_system_packages
  local root=$PWD/build-arm/sysroot
  unpack_arm_packages "$root"
  CC=clang-$llvm CXX=clang++-$llvm cmake -S . -B build-arm -G Ninja -DINDEXJIT_TESTS=ON \
    --toolchain cmake/aarch64.cmake -DCMAKE_SYSROOT="$root" -DLLVM_CONFIG="/usr/bin/llvm-config-$llvm" \
    -DCMAKE_BUILD_TYPE=None -DINDEXJIT_QUICK=ON --log-level=WARNING >/dev/null
  cmake --build build-arm --target indexjit_tests
  local tests=(build-arm/tests/indexjit_tests --gtest_brief=1)
  export INDEXJIT_NUM_THREADS=4
  echo "On a Cortex-A72, which has only NEON"
  qemu-aarch64 -L "$root" -cpu cortex-a72 "${tests[@]}" "$@"
  echo "On a CPU with SVE"
  qemu-aarch64 -L "$root" -cpu max,sve256=on,pauth=off "${tests[@]}" "$@"
  echo "On a Neoverse V2 whose SVE is turned off"
  pose_as_neoverse_v2 build-arm/neoverse-v2
  qemu-aarch64 -L "$PWD/build-arm/neoverse-v2" -cpu max,sve=off,sme=off,pauth=off "${tests[@]}" "$@"
}
