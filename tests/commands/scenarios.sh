#!/usr/bin/env bash
# Usage: scenarios.sh NAME. Runs shg-bench and shg-conformance, from $BIN, as a user would.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
basic=$here/../conformance/cases/basic.jsonl
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
PATH=$BIN:$PATH

fail() {
    cat out err >&2
    echo "FAILED: $*" >&2
    exit 1
}

# exits STATUS COMMAND...: its output goes to the files out and err.
exits() {
    local status=0
    "${@:2}" >out 2>err || status=$?
    ((status == $1)) || fail "status $status, not $1, from ${*:2}"
}

prints() {
    grep -qE -- "$1" out || fail "no line matches $1"
}

# refuses STATUS WORDS COMMAND...: it says so in one line, and prints no result.
refuses() {
    exits "$1" "${@:3}"
    [[ $(grep -c '^shg-[a-z]*: ' err) == 1 ]] || fail "not one message from ${*:3}"
    grep -qF -- "$2" err || fail "the message lacks: $2"
    ! grep -qE '^\{|passed' out || fail "a result follows the error"
}

figure() {
    sed -E "s/.*\"$1\": ([^,}]*).*/\1/" out
}

flags() {
    exits 0 "$MPIEXEC" -np 2 shg-bench --batch 7 --help
    [[ $(grep -c '^Usage: shg-bench' out) == 1 ]] || fail "help is not printed once"
    prints '--seconds S .*\(default: 1\)'
    prints 'fno2d-85'
    refuses 2 "unknown or ambiguous flag --speed" "$MPIEXEC" -np 2 shg-bench ops-1000 --speed
    refuses 2 "--seconds needs a value" shg-bench ops-1000 --seconds
    refuses 2 "--seconds takes a number of at least 0, not 'nan'" shg-bench ops-1000 --seconds nan
    refuses 2 "--batch takes a whole number of at least 1, not '2x'" shg-bench plain-mlp --batch 2x
    refuses 2 "--grid takes positive sizes as AxB, not '8x'" shg-bench plain-mlp --grid 8x
    refuses 2 "--device takes cpu|cuda, not 'tpu'" shg-bench ops-1000 --device tpu
    refuses 2 "--mesh needs 3 ranks, but this run has 2" \
        "$MPIEXEC" -np 2 shg-bench ops-1000 --mesh 1x3x1
    refuses 2 "--modes does not apply" shg-bench plain-mlp --modes 3
    refuses 2 "no workload is called 'a b'" shg-bench $'a\nb'
    refuses 2 "unexpected argument 'more'" shg-bench ops-1000 more
    CUDA_VISIBLE_DEVICES=-1 refuses 1 "--device cuda: " "$MPIEXEC" -np 2 shg-bench ops-1000 \
        --device cuda
}

figures() {
    local small=(--batch 2 --width 4 --modes 3 --seconds 0) sent
    exits 0 shg-bench fno2d-85 --grid 12x10 "${small[@]}"
    prints '^\{"workload": "fno2d-85", "step_ms": [0-9.]+, "best_ms": [0-9.]+, "peak_bytes": [1-9]'
    prints ' "bytes_sent": 0\}$'
    exits 0 "$MPIEXEC" -np 2 shg-bench fno2d-85 --grid 12x10 --mesh 1x2x1 "${small[@]}"
    sent=$(figure bytes_sent)
    ((sent > 0)) || fail "two ranks sent nothing"
    exits 0 "$MPIEXEC" -np 2 shg-bench fno2d-85 --grid 24x20 --mesh 1x2x1 "${small[@]}"
    (($(figure bytes_sent) == sent)) || fail "a finer grid sent more than $sent bytes"

    for work in 'conv3d-48 --grid 5x4x6 --width 3' 'pm-64 --grid 6x5x4' 'rfft2-1024 --grid 6x7' \
        'index-1m --batch 50' ops-1000 'unet-128 --grid 9x6 --width 4 --layers 2' \
        'flow-128 --grid 9x6 --layers 2 --dtype float64' 'plain-vit --grid 12x8 --width 8' \
        'vit-192 --grid 12x8 --width 8' 'sfno-128 --grid 7x12 --width 4 --modes 4' \
        'flow-long --grid 6x6 --layers 20 --once' \
        'plain-pinn --grid 9 --width 4' 'gated-128 --grid 9x6 --width 4 --modes 2'; do
        # shellcheck disable=SC2086
        exits 0 "$MPIEXEC" -np 2 shg-bench $work --seconds 0
        prints "^\\{\"workload\": \"${work%% *}\""
    done
}

# matches_pytorch KIND [ARGUMENT]...
matches_pytorch() {
    local case=$here/cases/$1.safetensors
    exits 0 "$MPIEXEC" -np 2 shg-bench "${@:2}" --case "$case" --dump dump.safetensors
    exits 0 "$COMPARE_DUMP" "$case" dump.safetensors
    rm dump.safetensors
}

dumps() {
    matches_pytorch fno
    matches_pytorch fno plain-fno --mesh 2x1x1
    matches_pytorch conv --mesh 1x1x2
    matches_pytorch mlp
    refuses 1 "absent.safetensors" shg-bench --case absent.safetensors --dump dump.safetensors
    refuses 2 "--case and --dump go together" shg-bench --case "$here/cases/fno.safetensors"
    cp "$here/cases/fno.safetensors" case
    refuses 2 "would overwrite the file of --case" shg-bench --case case --dump ./case
    [[ ! -e dump.safetensors ]] || fail "a failed run left a dump"
}

array() {
    echo "{\"shape\":[${2-2}],\"kind\":\"real\",\"data\":[$1]}"
}

# square_case NAME OUTPUT GRADIENT SECOND_GRADIENT, for the input 1, 2.
square_case() {
    echo "{\"name\":\"$1\",\"op\":\"square\",\"args\":{},\"inputs\":[$(array 1,2)],\"output\":$2," \
        "\"cotangent\":$(array 1,1),\"grads\":[$(array "$3")],\"grads2\":[$(array "$4")]}"
}

wrong_cases() {
    {
        square_case right "$(array 1,4)" 2,4 8,16
        square_case value "$(array 1,4.00000002)" 2,4 8,16
        square_case shape "$(array 1,4 2,1)" 2,4 8,16
        square_case first "$(array 1,4)" 2,5 8,16
        square_case second "$(array 1,4)" 2,4 8,0
        square_case unknown "$(array 1,4)" 2,4 8,16 | sed s/square/cube/
        square_case argument "$(array 1,4)" 2,4 8,16 | sed s/square/pow/
        echo "{\"name\":\"lenient\",\"op\":\"neg\",\"inputs\":[$(array 1,2)],\"error\":true}"
    } >cases.jsonl
    exits 1 "$MPIEXEC" -np 2 shg-conformance cases.jsonl
    prints '^FAIL value .*float64 on mesh 2, input 0 \[replicated\].*: the output is off'
    prints '^FAIL shape .*the output has the wrong shape'
    prints '^FAIL first .*gradient of input 0 is off.*value 1 is 4, not 5'
    prints '^FAIL second .*second-order gradient of input 0 is off'
    prints '^FAIL unknown .*unknown operation'
    prints '^FAIL argument .*"exponent" is missing'
    prints '^FAIL lenient .*should have failed'
    prints '^1 passed, 7 failed$'
    exits 0 shg-conformance --ops neg,pow "$basic"
    prints '^3 passed, 0 failed$'
}

bad_files() {
    refuses 1 "cannot read absent.jsonl: No such file" "$MPIEXEC" -np 2 shg-conformance absent.jsonl
    refuses 1 "cannot read .: Is a directory" shg-conformance .
    : >empty.jsonl
    refuses 1 "empty.jsonl holds no cases" shg-conformance empty.jsonl
    { head -n 1 "$basic" && head -c 99 "$basic"; } >cut.jsonl
    refuses 1 "cut.jsonl:2: not JSON" shg-conformance cut.jsonl
    square_case short "$(array 1)" 2,4 8,16 >short.jsonl
    refuses 1 'short.jsonl:1: "output" is missing or malformed' shg-conformance short.jsonl
    refuses 2 "no operation is called 'ad'" shg-conformance --ops neg,ad "$basic"
    refuses 2 "too few arguments" shg-conformance
}

"$1"
