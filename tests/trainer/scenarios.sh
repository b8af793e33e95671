#!/usr/bin/env bash
# Runs shg-fno as a user would. Usage: TRAINER=... MAKE_DATA=... MPIEXEC=... scenarios.sh SCENARIO
# shellcheck source=common.sh
. "$(dirname "$0")/common.sh"

small=(--width 6 --modes 3 --layers 2 --hidden 8)
darcy=(--x d_x.npy --y d_y.npy)
plain=(--x plain.npy --y plain.npy)

generate() {
    OMP_NUM_THREADS=2 succeeds 1 generate --grid 21 --subsample 2 --samples 5 --seed 4 --out a
    succeeds 3 generate --grid 21 --subsample 2 --samples 5 --seed 4 --out b
    cmp a_x.npy b_x.npy
    cmp a_y.npy b_y.npy
    has_shape a_y.npy '5, 11, 11'
    succeeds 2 generate --grid 21 --subsample 2 --samples 1 --seed 5 --out c
    refused 1 --subsample generate --grid 20 --subsample 2 --samples 1 --out c
    refused 1 missing/c generate --grid 9 --samples 1 --out missing/c

    local flow=(generate navier-stokes --grid 12 --subsample 2 --frames 2 --samples 11)
    succeeds 1 "${flow[@]}" --out one
    succeeds 3 "${flow[@]}" --out three.npy
    cmp one.npy three.npy
    has_shape one.npy '11, 2, 6, 6'
    refused 1 'must divide' "${flow[@]}" --subsample 5 --out no
    refused 1 'unknown problem' generate burgers
}

learns() {
    succeeds 1 generate --grid 65 --subsample 4 --samples 240 --out d
    succeeds 1 generate --grid 65 --subsample 2 --samples 20 --seed 1 --out fine
    succeeds 1 train --x 'd_x.npy[:200]' --y 'd_y.npy[:200]' --test-x 'd_x.npy[200:]' \
        --test-y 'd_y.npy[200:]' --width 16 --modes 4 --epochs 10 --batch 10 --out deep/run
    local error
    error=$(printed error)
    holds "$error < 0.1"
    near "$error" "$(metric deep/run test_error 10)" 1e-5
    [[ $(head -c 4 "$(printed picture)") == *PNG ]] || grep -q Cairo err
    succeeds 3 predict --model deep/run/model.safetensors --x 'd_x.npy[200:]' --y 'd_y.npy[200:]' \
        --batch 7 --out p.npy
    near "$(printed error)" "$error" 1e-4
    succeeds 1 predict --model deep/run/checkpoint.safetensors --x 'd_x.npy[200:]' --y p.npy
    holds "$(printed error) < 1e-5"
    succeeds 1 predict --model deep/run/model.safetensors --x fine_x.npy --y fine_y.npy --out p.npy
    holds "$(printed error) < 0.15"
    has_shape p.npy '20, 33, 33'
    succeeds 1 train --x 'd_x.npy[200:]' --y 'd_y.npy[200:]' --init deep/run/model.safetensors \
        --modes 4 --dtype float64 --lr 1e-12 --epochs 1 --out tuned
    near "$(metric tuned train_loss)" "$error" 1e-4
}

meshes() {
    succeeds 1 generate --grid 17 --samples 23 --out d
    local args=("${darcy[@]}" "${small[@]}" --epochs 1 --batch 11 --seed 3 --augment --clip 0.5)
    succeeds 1 train "${args[@]}" --out one
    for mesh in 2x1x1 1x3x1 1x2x2; do
        succeeds $((${mesh//x/*})) train "${args[@]}" --mesh $mesh --out $mesh
        near "$(metric $mesh train_loss)" "$(metric one train_loss)" 2e-5
    done
}

traffic() {
    local sent=()
    for grid in 32 64; do
        succeeds 1 generate --grid $grid --samples 2 --out d
        succeeds 4 train "${darcy[@]}" "${small[@]}" --epochs 1 --mesh 1x2x2 --out $grid
        sent+=("$(grep -o '[0-9]* bytes' err)")
    done
    [[ ${sent[0]} == "${sent[1]}" ]] || fail "${sent[*]}"
}

shapes() {
    "$MAKE_DATA"
    succeeds 2 train --x cubes.npy --y cubes.npy --dims 3 "${small[@]}" --epochs 1 --loss h1 \
        --normalize channel --schedule step --out cubes
    succeeds 1 predict --model cubes/model.safetensors --x cubes.npy --out p.npy
    has_shape p.npy '5, 2, 5, 4, 6'
    succeeds 3 train --x 'waves.npy[:,0,0]' --y 'waves.npy[:,:,0]' --width 12 --modes 2 --padding 0 \
        --no-coords --normalize none --batch 4 --epochs 15 --out line
    holds "$(printed error) < 0.1"
    succeeds 1 predict --model line/model.safetensors --x 'waves.npy[:,0,0,::2]' --out p.npy
    has_shape p.npy '40, 12, 8'
    succeeds 2 train --x constant.npy --y zero.npy --loss mse --normalize point "${small[@]}" \
        --epochs 1 --out points
    succeeds 2 predict --model points/model.safetensors --x 'plain.npy[:,::2]' --out p.npy
    has_shape p.npy '10, 3, 7'
}

frames() {
    "$MAKE_DATA"
    succeeds 2 train --x waves.npy --dims 1 --frames 2 --rollout 3 --width 12 --modes 2 --layers 2 \
        --padding 0 --normalize channel --batch 4 --epochs 20 --lr 0.01 --out run
    succeeds 3 predict --model run/model.safetensors --x waves.npy --steps 10 --out p.npy
    local last
    last=$(printed 'frame 10')
    holds "$(printed 'frame 1') < $last && $last < 0.2"
    has_shape p.npy '40, 10, 2, 16'
    succeeds 1 predict --model run/model.safetensors --x 'waves.npy[:,:2]' --y 'waves.npy[:,2:]'
    near "$(printed 'frame 10')" "$last" 1e-3
    succeeds 1 predict --model run/model.safetensors --x 'waves.npy[:,:2]' --steps 30 --out p.npy
    has_shape p.npy '40, 30, 2, 16'
    refused 1 'reads 2' predict --model run/model.safetensors --x 'waves.npy[:,:1]' --out p.npy
    refused 1 --rollout train --x waves.npy --dims 1 --frames 2 --rollout 11 --out no
    succeeds 1 predict --model run/model.safetensors --x waves.npy --steps 10
    near "$(printed 'frame 10')" "$last" 1e-3
    refused 1 '--out is required' predict --model run/model.safetensors --x 'waves.npy[:,:2]'

    # A target of one frame needs no axis for it.
    local next=(--x 'waves.npy[:,:3,0]' --y 'waves.npy[:,3,0]')
    succeeds 1 train "${next[@]}" --frames 3 "${small[@]}" --epochs 1 --out next
    succeeds 1 predict --model next/model.safetensors "${next[@]}" --out p.npy
    has_shape p.npy '40, 16'
    next=(--x 'waves.npy[:,:3]' --y 'waves.npy[:,3]')
    succeeds 2 train "${next[@]}" --frames 3 --dims 1 "${small[@]}" --epochs 1 --out both
    succeeds 1 predict --model both/model.safetensors "${next[@]}" --steps 1 --out p.npy
    has_shape p.npy '40, 1, 2, 16'
}

# With a constant rate, a run with no end in sight is the start of every shorter one.
long=("${darcy[@]}" "${small[@]}" --schedule constant --batch 3 --augment)
long+=(--test-x d_x.npy --test-y d_y.npy)

resume() {
    succeeds 1 generate --grid 12 --samples 50 --out d
    for signal in TERM KILL INT; do interrupt 1 $signal broken; done
    local epochs=$(($(metric broken epoch) + 2))
    refused 1 --resume train "${long[@]}" --out broken
    refused 1 '--lr is 0.1, but 0.005' train "${long[@]}" --lr 0.1 --resume --out broken
    refused 1 'had 50' train --x 'd_x.npy[1:]' --y 'd_y.npy[1:]' --resume --out broken
    refused 1 'had 50x12x12' train --x 'd_x.npy[:,::2]' --y 'd_y.npy[:,::2]' --resume --out broken
    refused 1 'past that' train "${long[@]}" --epochs 1 --resume --out broken
    succeeds 1 train "${darcy[@]}" --test-x d_x.npy --test-y d_y.npy --epochs $epochs --resume --out broken
    succeeds 1 train "${long[@]}" --epochs $epochs --out whole
    cmp whole/model.safetensors broken/model.safetensors
    cmp whole/checkpoint.safetensors broken/checkpoint.safetensors
    diff <(timeless whole) <(timeless broken)
    rm broken/model.safetensors
    succeeds 1 train "${long[@]}" --resume --out broken
    cmp whole/model.safetensors broken/model.safetensors
}

signals() {
    succeeds 1 generate --grid 12 --samples 20 --out d
    long+=(--dtype float64 --lr 1e-3)
    interrupt 2 TERM broken
    local epochs=$(($(metric broken epoch) + 2))
    succeeds 3 train "${long[@]}" --epochs $epochs --resume --out broken
    succeeds 1 train "${long[@]}" --epochs $epochs --out whole
    near "$(metric broken test_error)" "$(metric whole test_error)" 1e-7
}

# A folder has one run at a time, and a flag that is repeated says which file it drops.
ownership() {
    succeeds 1 generate --grid 12 --samples 6 --out d
    "$TRAINER" train "${long[@]}" --epochs 1000000 --resume --out run >/dev/null 2>first &
    until grep -qs epoch first; do
        kill -0 $! || fail "the first run ended early"
        sleep 0.01
    done
    refused 2 'in use by another run' train "${long[@]}" --resume --out run
    refused 1 'in use by another run' train "${long[@]}" --out ./run/
    kill $!
    wait $! || true
    [[ ! -e run/.lock ]] || fail "the lock was left"
    refused 1 absent.npy train --x absent.npy --y d_y.npy --out no//deep/
    [[ ! -e no ]] || fail "a refused run left folders"
    succeeds 2 predict --model run/checkpoint.safetensors --x other.npy "${darcy[@]}"
    [[ $(grep -c 'd_x.npy is used, and other.npy is ignored' err) == 1 ]] || fail "no warning"
}

bad_input() {
    "$MAKE_DATA"
    refused 1 'unknown command' fit
    refused 1 '--y is required' train --x plain.npy --out no
    refused 1 'needs --test-y' train "${plain[@]}" --test-x plain.npy --out no
    refused 1 --modes train "${plain[@]}" --modes 2x2x2 --out no
    refused 2 --mesh train "${plain[@]}" --mesh 1x3x1 --out no
    refused 2 absent.npy train --x absent.npy --y plain.npy --out no
    refused 3 'nan.npy has NaN in sample 7' train --x nan.npy --y plain.npy --batch 4 --out no
    refused 1 'sample 9' train "${plain[@]}" --test-x plain.npy --test-y inf.npy --out no
    refused 1 'all-zero target in sample 3' train --x plain.npy --y zero.npy --out no
    refused 1 'too large to square in float32 in sample 1' train --x plain.npy --y huge.npy --out no
    refused 1 'too small to square in float32 in sample 2' train --x plain.npy --y tiny.npy --out no
    refused 1 'GB on each rank' train "${plain[@]}" --modes 1000000 --out no
    refused 1 'has 10 samples' train --x plain.npy --y 'plain.npy[1:]' --out no
    refused 1 'is 6x7, but' train --x plain.npy --y 'plain.npy[:,:,1:]' --out no
    refused 1 'is empty' train --x 'plain.npy[:0]' --y 'plain.npy[:0]' --out no
    refused 1 complex train --x complex.npy --y plain.npy --out no
    refused 1 --dims train --x cubes.npy --y cubes.npy --out no
    refused 1 'unknown or ambiguous flag --model' train "${plain[@]}" --model unet --out no
    refused 1 'not a model' train "${plain[@]}" --init plain.npy --out no
    refused 1 plain.npy/run train "${plain[@]}" --out plain.npy/run
    [[ ! -e no ]] || fail "a refused run left files"

    succeeds 1 train "${plain[@]}" "${small[@]}" --epochs 1 --out run
    local model=run/model.safetensors
    head -c 2000 $model >cut.safetensors
    refused 1 cut.safetensors predict --model cut.safetensors --x plain.npy --out p.npy
    refused 1 'model needs 1' predict --model $model --x 'cubes.npy[:,:,0]' --out p.npy
    refused 1 'overwrite the file of --x' predict --model $model --x 'plain.npy[:2]' --out plain.npy
    refused 1 'always .npy' predict --model $model --x plain.npy --out run/checkpoint.safetensors
    refused 2 'overflows on --x huge.npy' predict --model $model --x huge.npy --y plain.npy
    refused 1 overflow train "${plain[@]}" "${small[@]}" --lr 1e20 --epochs 1 --out last
    [[ ! -e last/model.safetensors ]] || fail "a broken model was saved"
    refused 1 '--width is 7, but 6' train "${plain[@]}" --init $model --width 7 --out no
    rm run/checkpoint.safetensors
    refused 1 'holds a model' train "${plain[@]}" --resume --out run

    # One step an epoch: the first leaves huge weights, and the second overflows.
    refused 2 'last good checkpoint' train "${plain[@]}" "${small[@]}" --lr 1e20 --out wild
    holds "$(metric wild epoch) == 1"
}

warnings() {
    "$MAKE_DATA"
    succeeds 1 train --x 'gas.npy[:4]' --dims 2 --frames 1 "${small[@]}" --epochs 1 --out run
    grep -q '^warning: channel 1 is .* times as large as channel . and hides' <(tr -d , <err) ||
        fail "no warning of a hidden channel"
    [[ $(ls run) != *best* ]] || fail "shg-fno wrote a new file"
    succeeds 1 train --x 'gas.npy[:4,0]@0,2,3,1' --y 'gas.npy[:4,1]@0,2,3,1' "${small[@]}" --epochs 1 \
        --out last
    grep -q 'looks channels-last.* add @0,3,1,2 to it, and give --dims 2' err || fail "no warning"
}

# Every release must open these files. Never write them again.
stored() {
    succeeds 2 predict --model "$tests/stored/fno-v1.safetensors" --x "$tests/stored/fno-v1_x.npy" \
        --y "$tests/stored/fno-v1_prediction.npy"
    holds "$(printed error) < 1e-5"
}

"$1"
