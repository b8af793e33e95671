"""The rows that compare.py measures."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import geometric_mean

Figures = dict[str, float]


@dataclass(frozen=True)
class Run:
    program: str  # shg-bench, shg-fno, fftw-mpi-peer, or a peer in peers.py
    arguments: str
    ranks: int = 1
    threads: int = 0  # 0 leaves it to the program
    baseline: bool = False  # in the build that ours is set beside


@dataclass(frozen=True)
class Line:
    work: str
    ours: str
    against: str
    figure: float
    unit: str  # SPEEDUP, or what else the figure counts
    baseline: str = ""

    def result(self) -> str:
        return f"{self.figure:.2f} {self.unit}"


# Takes runs, alternates them, and gives each one's best figures.
Timer = Callable[..., list[Figures]]

SPEEDUP = "times as fast"
FNOS = ["fno2d-85", "fno2d-128", "fno3d-32"]
FRAMEWORKS = ["torch-eager", "jax-jit"]
TORCH = ["torch-eager", "torch-channels-last"]
MODELS = ["unet-128", "convnext-128", "ffno-64", "sfno-128", "transolver-85", "vit-192"]
AWKWARD = [
    "fno2d-128 --grid 97x131",
    "fno2d-128 --width 20",
    "fno2d-128 --width 48",
    "fno2d-128 --batch 1",
    "fno2d-85 --grid 4099 --modes 16",
]


def ms(figures: Figures) -> str:
    return f"{figures['best_ms']:.4g} ms"


def mib(size: float) -> str:
    return f"{size / 2**20:.0f} MiB"


def race(timer: Timer, work: str, ours: Run, peers: list[Run]) -> Line:
    mine, *theirs = timer(ours, *peers)
    peer, best = min(zip(peers, theirs), key=lambda pair: pair[1]["best_ms"])
    speedup = best["best_ms"] / mine["best_ms"]
    return Line(work, ms(mine), f"{peer.program}, {ms(best)}", speedup, SPEEDUP)


def versus(timer: Timer, work: str, peers: list[str]) -> Line:
    return race(timer, work, Run("shg-bench", work), [Run(peer, work) for peer in peers])


def with_mean(lines: list[Line], against: str) -> list[Line]:
    mean = geometric_mean(line.figure for line in lines)
    return [*lines, Line("Geometric mean of those", "", against, mean, SPEEDUP)]


def fno(timer: Timer) -> list[Line]:
    return with_mean([versus(timer, work, FRAMEWORKS) for work in FNOS], "the faster peer")


def expert(timer: Timer) -> list[Line]:
    peer = "jax-jit-dft"
    return with_mean([versus(timer, work, [peer]) for work in FNOS], peer)


def awkward(timer: Timer) -> list[Line]:
    return [versus(timer, work, FRAMEWORKS) for work in AWKWARD]


def conv(timer: Timer) -> list[Line]:
    return [versus(timer, "conv3d-48", ["torch-eager", "torch-channels-last", "torch-compile"])]


def plain(timer: Timer) -> list[Line]:
    return [versus(timer, work, ["torch-eager"]) for work in ["plain-fno", "plain-mlp"]]


def models(timer: Timer, more: tuple[str, ...] = ()) -> list[Line]:
    lines = [versus(timer, work, [*TORCH, *more]) for work in MODELS]
    return with_mean([*lines, versus(timer, "flow-128", FRAMEWORKS)], "the fastest peer")


def compiled(timer: Timer) -> list[Line]:
    """With torch.compile among the peers, which takes minutes to start."""
    return models(timer, ("torch-compile",))


def programs(timer: Timer) -> list[Line]:
    """Written with no fused call: no linear layer, attention or einsum."""
    lines = [versus(timer, work, FRAMEWORKS) for work in ["flow-128 --dtype float64", "plain-pinn"]]
    return with_mean([*lines, versus(timer, "plain-vit", ["torch-eager"])], "the fastest peer")


def gated(timer: Timer) -> list[Line]:
    return [versus(timer, "gated-128", ["neuraloperator"])]


def double(timer: Timer) -> list[Line]:
    name = "fno2d-128 --dtype float64"
    wide, narrow = timer(Run("shg-bench", name), Run("shg-bench", "fno2d-128"))
    slowdown = wide["best_ms"] / narrow["best_ms"]
    return [Line(name, ms(wide), f"float32, {ms(narrow)}", slowdown, "times the time")]


def tensors(timer: Timer) -> list[Line]:
    lines = []
    for work in ["convnext-128", "vit-192"]:
        runs = timer(Run("shg-bench", work), Run("torch-eager", f"{work} --memory"))
        ours, theirs = (figures["peak_bytes"] for figures in runs)
        name, against = f"{work}, peak tensor memory", f"torch-eager, {mib(theirs)}"
        lines.append(Line(name, mib(ours), against, ours / theirs, "times the memory"))
    return lines


def rollout(timer: Timer) -> list[Line]:
    (step,) = timer(Run("shg-bench", "flow-long --once"))
    peak, state = step["peak_bytes"], 2 * 128 * 65 * 8
    name = "flow-long, the gradient of 1,000 steps"
    return [Line(name, f"{mib(peak)}, {ms(step)}", "", peak / state, "states")]


def overhead(timer: Timer) -> list[Line]:
    (chain,) = timer(Run("shg-bench", "ops-1000"))
    return [Line("ops-1000", ms(chain), "", chain["best_ms"], "us an op")]


def fft(timer: Timer) -> list[Line]:
    lines = []
    for work, grid in [("rfft2-1024", "1024x1024"), ("rfftn-128", "128x128x128")]:
        ours = Run("shg-bench", work, ranks=2, threads=1)
        peer = Run("fftw-mpi-peer", f"--grid {grid}", ranks=2, threads=1)
        lines.append(race(timer, f"{work} on 2 ranks", ours, [peer]))
    return lines


def index(timer: Timer) -> list[Line]:
    return [versus(timer, "index-1m", ["torch-eager"])]


def particles(timer: Timer) -> list[Line]:
    return [versus(timer, "pm-64", ["jax-jit"])]


def memory(timer: Timer) -> list[Line]:
    (step,) = timer(Run("shg-bench", "fno2d-256"))
    activation = 16 * 64 * 256 * 256 * 4
    sizes = {"peak tensor memory": step["peak_bytes"], "peak resident": step["resident_bytes"]}
    return [
        Line(f"fno2d-256, {name}", mib(size), "", size / activation, "activations")
        for name, size in sizes.items()
    ]


def ranks(timer: Timer) -> list[Line]:
    lines = []
    for work in FNOS:
        two, one = timer(
            Run("shg-bench", f"{work} --mesh 1x2x1", ranks=2, threads=1),
            Run("shg-bench", work, threads=1),
        )
        name, speedup = f"{work} on 2 ranks of a thread", one["best_ms"] / two["best_ms"]
        each, alone = two["peak_bytes"], one["peak_bytes"]
        share = 100 * each / alone
        lines += [
            Line(name, ms(two), f"1 rank, {ms(one)}", speedup, SPEEDUP),
            Line(name, mib(each), f"1 rank, {mib(alone)}", share, "% of the memory"),
        ]
    return lines


def grid(timer: Timer) -> list[Line]:
    name = "fno2d-128 --grid 320x512"
    large, small = timer(Run("shg-bench", name), Run("shg-bench", "fno2d-128"))
    more, less = large["peak_bytes"], small["peak_bytes"]
    slowdown, against = large["best_ms"] / small["best_ms"], "a tenth of the points"
    return [
        Line(name, ms(large), f"{against}, {ms(small)}", slowdown, "times the time"),
        Line(name, mib(more), f"{against}, {mib(less)}", more / less, "times the memory"),
    ]


def epoch(timer: Timer) -> list[Line]:
    """shg-fno pads 80 x 80 to 90 x 90."""
    steps, sizes = 20, "--batch 20 --width 32 --modes 12"
    whole, step = timer(
        Run("shg-fno", f"--grid 80 --samples {20 * steps} --seed 1; --epochs 3 {sizes}"),
        Run("shg-bench", f"fno2d-85 --grid 90x90 {sizes}"),
    )
    ratio = whole["best_ms"] / (steps * step["best_ms"])
    against = f"{steps} steps of {ms(step)}"
    return [Line("An epoch of shg-fno", ms(whole), against, ratio, "times the time")]


@dataclass(frozen=True)
class Row:
    measure: Callable[[Timer], list[Line]]
    depends_on_isa: bool = True
    usual: bool = True  # it is measured when no rows are named


ROWS = {
    "fno": Row(fno),
    "expert": Row(expert),
    "awkward": Row(awkward),
    "conv": Row(conv),
    "plain": Row(plain),
    "models": Row(models),
    "compiled": Row(compiled, usual=False),
    "programs": Row(programs),
    "gated": Row(gated),
    "double": Row(double),
    "tensors": Row(tensors, False),
    "rollout": Row(rollout, False),
    "overhead": Row(overhead, False),
    "fft": Row(fft, False),
    "index": Row(index),
    "particles": Row(particles),
    "memory": Row(memory, False),
    "ranks": Row(ranks),
    "grid": Row(grid),
    "epoch": Row(epoch),
}
