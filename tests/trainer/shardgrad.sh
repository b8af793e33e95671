#!/usr/bin/env bash
# Runs shardgrad as a user would.
# Usage: TRAINER=... MAKE_DATA=... SOLVER=... MPIEXEC=... shardgrad.sh SCENARIO
# shellcheck source=common.sh
. "$(dirname "$0")/common.sh"
"$MAKE_DATA"

gas=(--x 'gas.npy[:12]' --test-x 'gas.npy[12:]' --dims 2)
small=(--width 12 --modes 3 --layers 2 --hidden 16)

says() { grep -q -- "$1" err || fail "it does not say: $1"; }

# tiny NETWORK sets $sizes to the flags of a very small one.
tiny() {
    sizes=(--model "$1" --width 4 --layers 1)
    [[ $1 == unet || $1 == convnext ]] || sizes+=(--modes 3)
}

# halves FIELDS: the table has as many fields, each with under half the VRMSE of standing still.
halves() {
    [[ $(awk 'NF > 4 && $NF + 0 > 0 && $(NF - 2) < $NF / 2' out | grep -vc '^best') == "$1" ]] ||
        fail "not $1 fields were learnt"
}

networks() {
    for network in fno ffno sfno unet convnext transolver; do
        tiny $network
        succeeds 1 train --x 'gas.npy[:3,:,:,:13,:10]' --dims 2 --frames 1 "${sizes[@]}" --epochs 1 \
            --out $network
        succeeds 1 predict --model $network/model.safetensors --x 'gas.npy[15:,:1]' --out p.npy
        "$MPIEXEC" -np 3 "$SOLVER" $network/model.safetensors 'gas.npy[15:,0]' 'p.npy[0]' ||
            fail "a solver on 3 ranks gets another result from $network"
    done
    succeeds 2 convert 'p.npy[0,0,1]' pressure.npy
    has_shape pressure.npy '16, 16'
}

resume() {
    local signals=(KILL USR1)
    for network in fno ffno sfno unet convnext transolver; do
        tiny $network
        long=(--x 'gas.npy[:4,:,:,::2,::2]' --test-x 'gas.npy[4:5,:,:,::2,::2]' --dims 2 --frames 2
            "${sizes[@]}" --batch 2 --noise 0.01 --schedule constant --warmup 3 --validation 0.25)
        interrupt 1 "${signals[0]}" $network
        signals=("${signals[1]}" "${signals[0]}")
        local epochs=$(($(metric $network epoch) + 2))
        succeeds 1 train "${long[@]::4}" --epochs $epochs --resume --out $network
        succeeds 1 train "${long[@]}" --epochs $epochs --out whole-$network
        cmp {whole-,}$network/model.safetensors
        cmp {whole-,}$network/checkpoint.safetensors
        diff <(timeless whole-$network) <(timeless $network)
    done
}

fields() {
    succeeds 1 train "${gas[@]}" --frames 2 "${small[@]}" --periodic --batch 4 --epochs 12 --out run
    says 'training on 48 windows'
    says 'the test data chooses'
    halves 4
    local error
    error=$(printed 'test error')
    [[ $(head -c 4 "$(printed curves)") == *PNG ]] || grep -q 'no picture' err
    succeeds 2 predict --model run/model.safetensors --x 'gas.npy[12:14]' --x 'gas.npy[14:]' \
        --every-window --out p.npy
    near "$(printed 'L2 error')" "$error" 1e-3
    has_shape p.npy '16, 1, 4, 16, 16'

    # Standing still on a wave that moves a sixteenth of its length, with the unbiased variance.
    succeeds 1 train --x waves.npy --dims 1 --frames 1 "${small[@]}" --epochs 1 --out waves
    near "$(awk '/^channel 1/ { print $NF }' out)" "2 * sin(atan2(0, -1) / 16) * sqrt(15 / 16)" 1e-3
}

# These files say themselves what their axes are.
formats() {
    if [[ -e gas.hdf5 ]]; then
        mkdir well && mv gas.hdf5 well
        succeeds 2 train --x 'well[:12]' --test-x 'well[12:]' --frames 4 "${small[@]}" --out run
        says '1 static channels; periodic'
        halves 4
        [[ $(sed -n '2,5s/ .*//p' out | xargs) == 'density pressure velocity_x velocity_y' ]] ||
            fail "the fields have other names"
    fi
    local series=(train --x "$tests/data/files/cdf1.nc:u" --frames 1 "${small[@]}" --out series)
    "$TRAINER" "${series[@]}" >out 2>err || says 'this build cannot read'
    [[ ! -e series ]] || says 'training on 2 windows: grid 4x5'
}

sea() {
    succeeds 2 train --x sea.npy --series --frames 2 --static land.npy --validation 0.2 --model unet \
        --width 8 --layers 1 --batch 4 --epochs 8 --out run
    says '600 of 11520 cells (5.21%) are NaN'
    says 'training on 46 windows'
    says '^10 more are set aside'
    halves 1
    succeeds 1 predict --model run/best.safetensors --x 'sea.npy[50:]' --static land.npy --steps 3 \
        --out p.npy
    has_shape p.npy '1, 3, 12, 16'
    succeeds 1 predict --model run/best.safetensors --x 'p.npy[0]' --static land.npy
    says '30 of 576 cells'
    refused 1 'reads 1 static' predict --model run/best.safetensors --x sea.npy
}

sphere() {
    succeeds 1 train --model sfno --x 'globe.npy[:32]' --test-x 'globe.npy[32:]' --frames 1 --width 16 \
        --layers 2 --batch 4 --out run
    halves 1
}

statics() {
    local drift=(--x 'drift.npy[:160]' --test-x 'drift.npy[160:]' --frames 1 "${small[@]}" --periodic)
    succeeds 2 train "${drift[@]}" --static 'speed.npy[:160]' --test-static 'speed.npy[160:]' \
        --batch 8 --epochs 10 --out run
    halves 1
    refused 1 'or (40[, channels])' train "${drift[@]}" --static 'speed.npy[:160]' --out no
    refused 1 'needs --test-static' train --x drift.npy --test-x drift.npy --frames 1 \
        --static speed.npy --out no
}

# The targets have nothing to do with the inputs, so the model soon overfits.
best() {
    local noise=(--x 'plain.npy[:4]' --y 'plain.npy[4:8]' --test-x 'plain.npy[8:9]' --test-y 'plain.npy[9:]')
    succeeds 1 train "${noise[@]}" "${small[@]}" --batch 1 --epochs 50 --patience 3 --schedule constant \
        --warmup 0 --out run
    says 'stopped early'
    local epoch
    epoch=$(printed 'best epoch' | cut -d, -f1)
    holds "$(metric run epoch) == $epoch + 3"
    succeeds 1 predict --model run/best.safetensors --x 'plain.npy[8:9]' --y 'plain.npy[9:]'
    near "$(printed 'L2 error')" "$(metric run test_error "$epoch")" 1e-5
    succeeds 1 train "${noise[@]}" --resume --out run
    holds "$(metric run epoch) == $epoch + 3"
    succeeds 1 train "${noise[@]}" --resume --patience 5 --lr 1e-4 --out run
    near "$(metric run rate)" 1e-4 1e-6
    holds "$(metric run epoch) == $epoch + 5"
}

bad_input() {
    local plain=(--x plain.npy --y plain.npy)
    refused 1 'generate or convert' fit
    refused 1 'takes fno|ffno' train "${plain[@]}" --model resnet --out no
    refused 2 'unet has no modes' train "${plain[@]}" --model unet --modes 4 --out no
    refused 1 'GB on each rank' train "${plain[@]}" --model unet --width 999 --layers 15 --out no
    refused 1 'needs frames' train "${plain[@]}" --predict change --out no
    refused 1 '--series needs' train "${plain[@]}" --series --out no
    refused 1 'infinite' train --x inf.npy --y plain.npy --out no
    refused 1 'too short' train --x 'sea.npy[:5]' --series --frames 2 --validation 0.1 --out no
    refused 1 'has shape (12x16)' train "${plain[@]}" --static land.npy --out no
    refused 1 'no target that is not' train --x 'plain.npy[:1]' --y 'nan.npy[7:8]' --out no
    [[ ! -e no ]] || fail "a refused run left files"
    succeeds 1 train --x nan.npy --y zero.npy "${small[@]}" --epochs 1 --out run
    refused 1 '--model is unet, but fno' train "${plain[@]}" --model unet --resume --out run
    # The first step leaves huge weights, which the closing errors or else the second step find.
    local wild=(train "${plain[@]}" "${small[@]}" --lr 1e20 --epochs 1)
    refused 1 overflow "${wild[@]}" --batch 10 --out wild
    refused 1 'the loss became' "${wild[@]}" --batch 4 --out wilder
    succeeds 1 predict --model "$tests/stored/fno-v1.safetensors" --x "$tests/stored/fno-v1_x.npy" \
        --y "$tests/stored/fno-v1_prediction.npy"
    holds "$(printed error) < 1e-5"
}

"$1"
