#!/bin/sh
# Usage: convert.sh SHG_CONVERT FOLDER_OF_FILES
set -eu
convert=$1
files=$2
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT

# refuses STATUS TEXT ARGUMENTS...: exits with STATUS, after one line that holds TEXT.
refuses() {
    want=$1
    text=$2
    shift 2
    status=0
    "$convert" "$@" 2>"$out/error" || status=$?
    cat "$out/error"
    test "$status" = "$want"
    test "$(wc -l <"$out/error")" -eq 1
    grep -qF -- "$text" "$out/error"
}

"$convert" "$files/types.safetensors:bf16" "$out/x.npy"
cmp "$out/x.npy" "$files/plain.npy"
"$convert" "$files/fortran_big_complex.npy@2,0,1@1,2,0" "$out/x.npy" --dtype float32
cmp "$out/x.npy" "$files/plain.npy"
"$convert" "$files/types.safetensors" --list | grep -x 'c64   complex64   (3, 4, 5)'
"$convert" "$files/types.safetensors:c64[0]@1,0" --list | grep '@1,0  complex64   (5, 4)$'

refuses 1 "it has bf16, bool" "$files/types.safetensors:u" "$out/x.npy"
cmp "$out/x.npy" "$files/plain.npy"
refuses 2 "OUT.npy" "$files/plain.npy"
refuses 2 "always .npy" "$files/plain.npy" "$out/data.h5"
refuses 1 "being read" "$out/x.npy[:1]" "$out/x.npy"
