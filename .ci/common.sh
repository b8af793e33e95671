# shellcheck shell=bash
# What each check starts with. Checks run at the top of the tree, and write only under build*/.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

export CMAKE_GENERATOR=Ninja CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
# The checks build the library many times, often with the same flags.
export CMAKE_C_COMPILER_LAUNCHER=ccache CMAKE_CUDA_COMPILER_LAUNCHER=ccache
export CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1
work=$PWD/build-ci
mkdir -p "$work"

fail() {
    echo "$*" >&2
    exit 1
}

# The project's files that match the patterns, new ones included.
files() {
    git ls-files --cached --others --exclude-standard -- "$@"
}

# Shows a command's output only if it fails.
quietly() {
    local log
    log=$("$@" 2>&1) || fail "$log"$'\n'"failed: $*"
}

# Ends the check here, with success, on a machine that has no nvcc.
needs_nvcc() {
    PATH+=:/usr/local/cuda/bin
    command -v nvcc >/dev/null || { echo "skipped: no nvcc" && exit; }
}

# configure FOLDER [CMAKE ARGUMENT]...
configure() {
    quietly cmake -S . -DSHG_WERROR=ON -B "$@"
}

# run_tests FOLDER [CTEST ARGUMENT]...
run_tests() {
    ctest --output-on-failure --no-tests=error --parallel "$(nproc)" --test-dir "$@"
}
