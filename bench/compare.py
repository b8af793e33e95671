#!/usr/bin/env python3
"""Times shg-bench and its peers in turn on this machine's CPU, and writes a table and a chart.

    bench/compare.py                        the usual rows
    bench/compare.py --rows models,gated --isa native --rounds 1 --cores 1 --baseline old/build
    bench/compare.py --rows fno,conv --isa avx2 --python ~/venv/bin/python

The peers need PyTorch, JAX, SciPy and neuraloperator. Each round runs every program of a row once,
and the best times of all rounds are compared. Keep the machine otherwise idle.
"""

import argparse
import json
import math
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import asdict, replace
from pathlib import Path

import report
from rows import ROWS, Figures, Line, Row, Run

ROOT = Path(__file__).resolve().parent.parent
HELD_TO_AVX2 = dict(
    SHG_ISA="avx2",
    ATEN_CPU_CAPABILITY="avx2",
    MKL_ENABLE_INSTRUCTIONS="AVX2",
    ONEDNN_MAX_CPU_ISA="AVX2",
    OPENBLAS_CORETYPE="Haswell",
    XLA_FLAGS="--xla_cpu_max_isa=AVX2",
)
OURS = ("shg-bench", "shg-fno")
AS_ROOT = dict(OMPI_ALLOW_RUN_AS_ROOT="1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1")


class Failure(Exception):
    pass


def execute(command: list[str], env: dict[str, str]) -> tuple[str, int]:
    """The command's output, and the most bytes that one of its processes had resident."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        try:
            child = subprocess.Popen(command, stdout=out, stderr=errors, env=os.environ | env)
        except OSError as error:
            sys.exit(f"compare.py: cannot run {command[0]}: {error.strerror}")
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        errors.seek(0)
        if child.returncode:
            raise Failure(f"{errors.read()}compare.py: this failed: {' '.join(command)}")
        return out.read(), usage.ru_maxrss * 1024


class Timer:
    """Measures runs with one instruction set, and remembers them for the rows that share them."""

    def __init__(self, args: argparse.Namespace, isa: str) -> None:
        self.args = args
        self.env = AS_ROOT | (HELD_TO_AVX2 if isa == "avx2" else {})
        self.best: dict[Run, Figures] = {}
        self.peers: dict[str, subprocess.Popen[str]] = {}

    def path(self, run: Run) -> str:
        return str((self.args.baseline if run.baseline else self.args.build) / "bin" / run.program)

    def in_python(self, run: Run, words: list[str]) -> Figures:
        """Each framework has one process, which sleeps while the others run."""
        framework = "jax" if run.program.startswith("jax") else "torch"
        if framework not in self.peers:
            command = [self.args.python, str(ROOT / "bench/peers.py"), "-"]
            pipe, env = subprocess.PIPE, os.environ | self.env
            self.peers[framework] = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, env=env, text=True
            )
        peer = self.peers[framework]
        assert peer.stdin and peer.stdout
        print(*words, "--peers", run.program, file=peer.stdin, flush=True)
        answer = next((line for line in peer.stdout if line.startswith("{")), None)
        figures = json.loads(answer or '{"error": "it ended"}')
        if "error" in figures:
            sys.exit(f"compare.py: {run.program} failed on {run.arguments}: {figures['error']}")
        return figures

    def close(self) -> None:
        for peer in self.peers.values():
            peer.communicate()

    def epoch(self, run: Run) -> Figures:
        """The times of shg-fno's epochs, on data that it generates."""
        program = self.path(run)
        generate, train = (part.split() for part in run.arguments.split(";"))
        with tempfile.TemporaryDirectory() as folder:
            execute([program, "generate", *generate, "--out", f"{folder}/data"], self.env)
            files = ["--x", f"{folder}/data_x.npy", "--y", f"{folder}/data_y.npy"]
            execute([program, "train", *train, *files, "--out", f"{folder}/run"], self.env)
            epochs = Path(folder, "run/metrics.jsonl").read_text().splitlines()
        return dict(best_ms=1e3 * min(json.loads(line)["seconds"] for line in epochs))

    def once(self, run: Run) -> Figures:
        if run.program == "shg-fno":
            return self.epoch(run)
        words = [*run.arguments.split(), "--seconds", str(self.args.seconds)]
        if run.program not in ("shg-bench", "fftw-mpi-peer"):
            return self.in_python(run, words)
        launcher = ["mpirun", "-np", str(run.ranks)] if run.ranks > 1 else []
        threads = dict(OMP_NUM_THREADS=str(run.threads)) if run.threads else {}
        out, resident = execute([*launcher, self.path(run), *words], self.env | threads)
        return json.loads(out.splitlines()[-1]) | dict(resident_bytes=resident)

    def __call__(self, *runs: Run) -> list[Figures]:
        twins = [in_baseline(run) for run in runs if self.args.baseline]
        new = [run for run in dict.fromkeys([*runs, *twins]) if run not in self.best]
        for run in new * self.args.rounds:
            try:
                figures = self.once(run)
            except Failure as failure:
                if not run.baseline:
                    sys.exit(str(failure))
                figures = defaultdict(lambda: math.nan)  # an older build lacks some workloads
            name = f"{'the baseline ' * run.baseline}{run.program} {run.arguments}"
            print(f"  {name}: {figures['best_ms']:.4g} ms", file=sys.stderr)
            self.best[run] = min(self.best.get(run, figures), figures, key=lambda f: f["best_ms"])
        return [self.best[run] for run in runs]

    def lines(self, row: Row) -> list[Line]:
        ours = row.measure(self)
        if not self.args.baseline:
            return ours
        theirs = row.measure(lambda *runs: self(*map(in_baseline, runs)))
        cells = [
            "" if math.isnan(line.figure) else f"{line.ours}, {line.result()}".lstrip(", ")
            for line in theirs
        ]
        return [replace(line, baseline=cell) for line, cell in zip(ours, cells)]


def in_baseline(run: Run) -> Run:
    return replace(run, baseline=True) if run.program in OURS else run


def cpu_fact(name: str) -> str:
    found = re.search(rf"^{name}\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else "unknown"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    usual = ",".join(name for name, row in ROWS.items() if row.usual)
    parser.add_argument("--rows", default=usual, help=f"any of {', '.join(ROWS)}")
    parser.add_argument("--cores", type=int, help="hold every program to this many; default: all")
    parser.add_argument("--isa", choices=["native", "avx2", "both"], default="both")
    parser.add_argument("--rounds", type=int, default=2, help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=1.0, help="a run; default: %(default)s")
    parser.add_argument("--python", default=sys.executable, help="one that has PyTorch and JAX")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--baseline", type=Path, help="another build, to measure beside it")
    parser.add_argument(
        "--out",
        default=str(ROOT / "runs/comparison"),
        help="writes OUT.md, OUT.svg and OUT.json; default: runs/comparison",
    )
    args = parser.parse_args()
    args.rows = args.rows.split(",")
    if unknown := [name for name in args.rows if name not in ROWS]:
        parser.error(f"--rows: no row is called '{unknown[0]}'; there are {', '.join(ROWS)}")
    if args.rounds < 1 or (args.cores is not None and args.cores < 1):
        parser.error("--rounds and --cores must be at least 1")
    return args


def main() -> None:
    args = parse_arguments()
    if args.cores:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.cores])
        os.environ["OMP_NUM_THREADS"] = str(args.cores)
    native = "AVX-512" if "avx512f" in cpu_fact("flags") else "native"
    isas = [args.isa] if args.isa != "both" else ["native", "avx2"][: 1 + (native == "AVX-512")]
    cores = len(os.sched_getaffinity(0))
    machine = f"{cpu_fact('model name')}, {cores} core{'s' * (cores > 1)}"
    Path(args.out).parent.mkdir(parents=True, exist_ok=True)

    sections: report.Sections = {}
    for isa in isas:
        timer, title = Timer(args, isa), native if isa == "native" else "AVX2, peers too"
        for name in args.rows:
            if isa == "avx2" and len(isas) > 1 and not ROWS[name].depends_on_isa:
                continue
            print(f"{name} ({title})", file=sys.stderr)
            sections.setdefault(title, []).extend(timer.lines(ROWS[name]))
            # After each row, so that a run that is stopped keeps what it has measured.
            raw = {key: [asdict(line) for line in lines] for key, lines in sections.items()}
            Path(f"{args.out}.json").write_text(json.dumps(raw, indent=1) + "\n")
            Path(f"{args.out}.md").write_text(report.table(machine, sections))
            Path(f"{args.out}.svg").write_text(report.chart(machine, sections))
        timer.close()
    print(report.table(machine, sections), end="")


if __name__ == "__main__":
    main()
