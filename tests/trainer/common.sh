# shellcheck shell=bash
# What the scenarios share. Each runs the command $TRAINER in a folder of its own.
set -euo pipefail
# shellcheck disable=SC2034 # the scenarios use it
tests=$(realpath "$(dirname "$0")/..")
long=() # the flags of the runs that interrupt() starts
work=$(mktemp -d)
cd "$work"
trap 'jobs -p | xargs -r kill; rm -rf "$work"' EXIT

fail() {
    echo "FAILED: $*" >&2
    cat out err >&2
    exit 1
}

# launcher RANKS sets $launch to the words that start the command.
launcher() {
    launch=("$TRAINER")
    (($1 == 1)) || launch=("$MPIEXEC" -np "$1" "$TRAINER")
}

# succeeds RANKS ARGUMENT... must succeed. Its output is in the files out and err.
succeeds() {
    launcher "$1"
    "${launch[@]}" "${@:2}" >out 2>err || fail "$*"
}

# refused RANKS TEXT ARGUMENT... must end with status 1 or 2, and with one message that holds TEXT.
refused() {
    local status=0
    launcher "$1"
    "${launch[@]}" "${@:3}" >out 2>err || status=$?
    ((status == 1 || status == 2)) || fail "status $status from $*"
    [[ $(grep -c "^${TRAINER##*/}" err) == 1 && $(grep "^${TRAINER##*/}" err) == *"$2"* ]] || fail "$*"
}

holds() { awk "BEGIN { exit !($1) }" || fail "$1"; }
near() { holds "$1 > 0 && ($1 - $2) ^ 2 <= ($3 * $2) ^ 2"; }
printed() { sed -n "s/.*$1: //p" out; }
metric() { sed -n "${3:-\$}s/.*\"$2\": \([^,}]*\).*/\1/p" "$1/metrics.jsonl"; }
has_shape() { head -c 128 "$1" | grep -aqF "($2)" || fail "$1 is not ($2)"; }
timeless() { sed 's/"seconds.*//' "$1/metrics.jsonl"; }

# interrupt RANKS SIGNAL DIR starts or resumes an endless run, and signals one rank after an epoch.
interrupt() {
    launcher "$1"
    : >err
    # shellcheck disable=SC2016 # each rank's own shell expands these
    "${launch[@]::${#launch[@]}-1}" sh -c 'echo $$ >pid.$$; exec "$@"' sh "$TRAINER" train \
        "${long[@]}" --epochs 1000000 --resume --out "$3" >out 2>err &
    until grep -q 'epoch.*test' err; do
        kill -0 $! || fail "the run ended early"
        sleep 0.01
    done
    kill -s "$2" "$(cat pid.* | tail -n 1)"
    rm pid.*
    wait $! && fail "SIG$2 gave status 0"
    [[ $2 == KILL ]] || grep -q 'add --resume' err || fail "no word of the checkpoint"
}

touch out err
