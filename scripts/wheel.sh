# ./dev wheel and ./dev test-pip. Sourced by ./dev.

# The sysroot decides the oldest glibc that a wheel runs on. The LLVM libraries are built for 2.17.
wheel_glibc=2.28
wheel_toolchain=(gxx_impl_linux-64=14 "sysroot_linux-64=$wheel_glibc" llvmdev=22 clangxx=22 lld=22
  zlib zstd-static spdlog cli11)

# Installs packages from conda-forge, unless the folder has just those: install_conda FOLDER SPEC...
install_conda() {
  local folder=$1 packages="${*:2}"
  [ "$(cat "$folder/installed" 2>/dev/null)" != "$packages" ] || return 0
  if ! command -v micromamba >/dev/null; then
    echo "./dev wheel gets its compilers with micromamba. Install that, and put it on PATH." >&2
    exit 1
  fi
  echo "Installing from conda-forge into ${folder#"$PWD/"}: $packages"
  rm -rf "$folder"
  micromamba create --yes --quiet --prefix "$folder" --override-channels -c conda-forge "${@:2}"
  echo "$packages" >"$folder/installed"
}

# Builds a manylinux wheel into dist/ for a version of Python, such as 3.12 or 3.14t, and checks it.
portable_wheel() {
  local version=${1:-$("${PYTHON:-python3}" -c 'import sys; print("%d.%d" % sys.version_info[:2])')}
  if ! [[ $# -le 1 && $version =~ ^3\.[1-9][0-9]t?$ && $(uname -m) = x86_64 ]]; then
    echo "./dev wheel runs on x86-64, and takes one Python from 3.10 on, such as 3.12 or 3.14t." >&2
    exit 2
  fi
  local tools=$PWD/build-wheel/toolchain work=$PWD/build-wheel/$version
  local python=$work/python/bin/python compiler=$tools/bin/x86_64-conda-linux-gnu
  install_packages cmake ninja-build ccache
  install_conda "$tools" "${wheel_toolchain[@]}"
  install_conda "$work/python" "python=${version%t}" "python_abi=*=*_cp${version/./}" 'pip>=25.1'
  "$python" -m pip install --quiet --root-user-action=ignore --group wheel
  # conda's GCC would give every binary a search path into the toolchain.
  sed -i 's/%{!static:-rpath [^}]*}//' "$tools"/lib/gcc/*/*/specs

  export PATH=$work/python/bin:$tools/bin:$PATH CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1
  rm -rf "$work/built" "$work/repaired"
  echo "Building the wheel for Python $version"
  # LLVM needs a newer C++ library than systems with that glibc have, so the wheel carries its own.
  CC=$compiler-gcc CXX=$compiler-g++ CFLAGS= CXXFLAGS= LDFLAGS=-static-libstdc++ \
    "$python" -m pip wheel --quiet --no-deps --no-build-isolation --wheel-dir="$work/built" \
    -Cbuild-dir="$work/build" -Ccmake.define.CMAKE_PREFIX_PATH="$tools" \
    -Ccmake.define.LLVM_CONFIG="$tools/bin/llvm-config" .
  auditwheel repair --plat "manylinux_${wheel_glibc/./_}_x86_64" --only-plat \
    --wheel-dir "$work/repaired" "$work"/built/*.whl
  "$python" scripts/check_wheel.py "$work"/repaired/*.whl
  mkdir -p dist
  cp "$work"/repaired/*.whl dist/
}

# Does what `pip install git+...` does with the last commit, on this system's compilers.
test_pip() {
  install_system_packages
  install_python_packages
  local work=$PWD/build-pip
  rm -rf "$work"
  mkdir "$work"
  # With the settings of ./dev's own build, and the same paths from pip's clone, ccache supplies
  # most of the objects. It tells compilers apart by name, and pip's build would pick g++.
  TMPDIR=$work CCACHE_BASEDIR=$work CXX=${CXX:-c++} \
    .venv/bin/python -m pip wheel --quiet --no-deps \
    --disable-pip-version-check --no-cache-dir --wheel-dir="$work" -Cbuild-dir=build \
    -Ccmake.define.INDEXJIT_WERROR=ON "git+file://$PWD@$(git rev-parse HEAD)"
  .venv/bin/python scripts/check_wheel.py "$work"/*.whl
}
