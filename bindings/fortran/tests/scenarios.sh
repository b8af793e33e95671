#!/usr/bin/env bash
# scenarios.sh MPIEXEC SCENARIO PROGRAM...
set -euo pipefail
mpiexec=$1 scenario=$2 program=$3
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

case $scenario in
stops) # A failure on one rank, with no `stat`, ends the job with its message.
    if "$mpiexec" -n 2 "$program" fail >log 2>&1; then exit 1; fi
    grep "^shardgrad: index_select" log
    if grep "went on" log; then exit 1; fi
    ;;
command) # A model that the command trained predicts the same from Fortran.
    "$mpiexec" -n 2 "$program" write
    "$4" train --x x.npy --y y.npy --out run --epochs 3 --width 4 --layers 2 --modes 3
    "$4" predict --model run/model.safetensors --x x.npy --out prediction.npy
    "$mpiexec" -n 2 "$program" predict | grep int64
    ;;
closure) # The example prints the same losses on each of the other rank counts as on one rank.
    "$mpiexec" -n 1 "$program" | tee one
    grep -q loss one
    for ranks in "${@:4}"; do "$mpiexec" -n "$ranks" "$program" | diff one -; done
    ;;
*) exit 2 ;;
esac
