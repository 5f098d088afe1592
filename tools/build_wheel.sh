#!/usr/bin/env bash
# Builds a manylinux wheel for this machine's architecture, without Docker. It needs micromamba.
# Usage: tools/build_wheel.sh [PYTHON_VERSION [FOLDER]], by default 3.11 and dist.
#
# conda-forge's compiler links against an old glibc. auditwheel then checks that, and copies the
# OpenMP runtime into the wheel.
set -euo pipefail
folder=$(realpath -m "${2:-dist}")
cd "$(dirname "$0")/.."
machine=$(uname -m)
platform=linux-${machine/x86_64/64}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

micromamba create -q -y -p "$scratch/tools" -c conda-forge "python=${1:-3.11}" pip \
    "gcc_$platform=14" "sysroot_$platform=2.28" >/dev/null
export PATH=$scratch/tools/bin:$PATH
python -m pip install -q build auditwheel patchelf

# The wheel is built from the source distribution, so no object of an earlier build gets into it.
compiler=$machine-conda-linux-gnu-gcc
CC=$compiler LDSHARED="$compiler -shared" python -m build --outdir "$scratch/built" . \
    >"$scratch/log" 2>&1 || { cat "$scratch/log" && false; }
LD_LIBRARY_PATH=$scratch/tools/lib auditwheel repair --plat "manylinux_2_28_$machine" \
    --wheel-dir "$folder" "$scratch"/built/*.whl
cp "$scratch"/built/*.tar.gz "$folder"
