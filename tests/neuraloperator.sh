#!/bin/sh
# Usage: neuraloperator.sh FOLDER_OF_EXPORTS COMMAND_THAT_RUNS_SHG_FNO...
# Exported models predict what PyTorch did, and training starts from their weights.
set -eu
exports=$1
shift
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT

# Reads a command's output, and requires that it has an error, below 1e-4.
is_close() {
    awk '{ print } /error: / { seen = 1; if ($NF !~ /^[0-9]/ || $NF >= 1e-4) far = 1 }
         END { exit !seen || far }'
}

for model in "$exports"/*.safetensors; do
    stem=${model%.safetensors}
    "$@" predict --model "$model" --x "${stem}_x.npy" --y "${stem}_y.npy" | is_close
done
"$@" train --init "$exports/odd.safetensors" --x "$exports/odd_x.npy" --y "$exports/odd_y.npy" \
    --epochs 1 --lr 1e-9 --out "$out/odd" | is_close
"$@" predict --model "$out/odd/model.safetensors" --x "$exports/odd_x.npy" \
    --y "$exports/odd_y.npy" | is_close
"$@" train --init "$exports/default.safetensors" --x "$exports/default_x.npy" \
    --y "$exports/default_y.npy" --epochs 1 --lr 1e-9 --out "$out/run" | is_close
"$@" predict --model "$out/run/model.safetensors" --x "$exports/default_x.npy" \
    --y "$exports/default_y.npy" | is_close
