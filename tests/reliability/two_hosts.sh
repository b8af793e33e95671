#!/usr/bin/env bash
# Training across two hosts, over TCP, gives the model that two ranks on one host give.
# Usage: two_hosts.sh SHG_FNO TWO_HOSTS MPIEXEC
set -euo pipefail
fno=$1 two_hosts=$2 mpiexec=$3
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export OMP_NUM_THREADS=1

"$fno" generate --grid 19 --samples 12 --seed 1 --out data
train=("$fno" train --x data_x.npy --y data_y.npy --width 6 --modes 3 --epochs 2 --batch 5 --mesh 1x2x1)
"$two_hosts" "${train[@]}" --out two
"$mpiexec" -np 2 "${train[@]}" --out one
cmp one/model.safetensors two/model.safetensors
