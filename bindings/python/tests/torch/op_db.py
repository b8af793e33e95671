"""Checks the package against the samples of PyTorch's own operator tests, values and gradients.

    op_db.py record CASES [--most N]     runs the installed PyTorch on the samples of each op that
                                         the package has, N of each op and type at most
    op_db.py check CASES [OP...]         runs the package on them, with or without mpirun

A sample counts as refused if the package raises NotImplementedError, or says that the op does not
take complex numbers, integers or bools, or that a norm's eps or momentum is negative.
"""

import argparse
import collections
import functools
import math
import pickle
import random
import re
import sys
import warnings

import numpy as np

import shardgrad as sg

TYPES = ["float64", "float32", "complex128", "int64", "bool"]
BAD = re.compile(r"(eps|momentum) is -")
RANDOM = re.compile(r"rand|dropout|uniform|normal")
# Their samples have no tensors, or are of devices, memory formats and PyTorch's own storage.
NOT_COMPARED = {"to", "contiguous", "clone", "item", "full", "zeros", "ones", "arange"}
NOT_COMPARED |= {"linspace", "eye", "new_full", "new_ones", "new_zeros", "zero_"}
# op_db gives these their arguments in another order than the function takes them.
REORDERED = {"einsum": (1, 0), "where": (1, 0, 2)}

Leaf = collections.namedtuple("Leaf", "values requires_grad")


def ours(name):
    for root in (sg, sg.Tensor):
        try:
            found = functools.reduce(getattr, name.split("."), root)
        except AttributeError:
            continue
        if callable(found) or isinstance(found, property):
            return found.fget if isinstance(found, property) else found
    return None


def mapped(convert, given):
    if isinstance(given, dict):
        return {key: mapped(convert, each) for key, each in given.items()}
    if isinstance(given, list | tuple) and not isinstance(given, Leaf):
        return (list if isinstance(given, list) else tuple)(mapped(convert, each) for each in given)
    return convert(given)


def listed(given):
    return list(given) if isinstance(given, list | tuple) else [given]


class OtherType(Exception):
    """The sample needs an element type that the package lacks."""


def record_sample(torch, op, sample):
    leaves = []

    def stored(x):
        if not isinstance(x, torch.Tensor | torch.dtype):
            return x
        name = str(getattr(x, "dtype", x)).removeprefix("torch.")
        if name not in [*TYPES, "complex64"]:
            raise OtherType
        if isinstance(x, torch.dtype):
            return name
        return Leaf(x.numpy(force=True).copy(), x.requires_grad)

    def fresh(x):
        if isinstance(x, torch.Tensor) and x.requires_grad:
            leaves.append(x := x.detach().clone().requires_grad_())
        return x

    arguments, keywords = mapped(fresh, ([sample.input, *sample.args], sample.kwargs))
    given = mapped(
        stored,
        (arguments, {k: v for k, v in keywords.items() if k not in ("device", "memory_format")}),
    )
    results = [torch.as_tensor(y) for y in listed(op(*arguments, **keywords))]
    tracked = [y for y in results if y.requires_grad] if leaves else []
    cotangents = [torch.randn_like(y) for y in tracked]
    grads = tracked and torch.autograd.grad(tracked, leaves, cotangents, materialize_grads=True)
    return *given, *(mapped(stored, each) for each in (results, cotangents, grads))


def record(path, most):
    import torch
    from torch.testing._internal.common_methods_invocations import op_db

    warnings.simplefilter("ignore")
    cases = []
    for op in op_db:
        if not ours(op.name) or op.name in NOT_COMPARED or RANDOM.search(op.name):
            continue
        for name in TYPES:
            dtype = getattr(torch, name)
            if dtype not in op.supported_dtypes("cpu"):
                continue
            wanted = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
            wanted &= dtype.is_floating_point or dtype.is_complex
            samples = list(enumerate(op.sample_inputs("cpu", dtype, requires_grad=wanted)))
            for number, sample in random.Random(0).sample(samples, min(most, len(samples))):
                try:
                    if not sample.kwargs.get("dropout_p"):
                        cases.append((op.name, name, number, *record_sample(torch, op, sample)))
                except OtherType:
                    continue
    with open(path, "wb") as file:
        pickle.dump(cases, file)
    print(
        f"{len(cases)} samples of {len({case[0] for case in cases})} ops, from {torch.__version__}"
    )


def compare(what, got, want):
    got = np.asarray(got)
    assert (got.shape, got.dtype) == (want.shape, want.dtype), (
        f"{what} is {got.dtype} {got.shape}, not {want.dtype} {want.shape}"
    )
    if want.dtype.kind in "bi":
        return np.testing.assert_array_equal(got, want, err_msg=what)
    tolerance = 1e-9 if want.real.dtype == np.float64 else 1e-4
    largest = abs(want[np.isfinite(want)]).max(initial=1)
    np.testing.assert_allclose(got, want, tolerance, tolerance * largest, err_msg=what)


def check_sample(name, turn, arguments, keywords, results, cotangents, grads):
    """Each tensor is split on the next of its axes, or replicated."""
    leaves, turns = [], iter(range(turn, sys.maxsize))

    def made(x):
        if not isinstance(x, Leaf):
            return x
        split = [*range(x.values.ndim), None][next(turns) % (x.values.ndim + 1)]
        tensor = sg.tensor(x.values, split=split, requires_grad=x.requires_grad)
        leaves.extend([tensor] * x.requires_grad)
        return tensor

    arguments, keywords = mapped(made, (arguments, keywords))
    arguments = [arguments[i] for i in REORDERED.get(name, range(len(arguments)))]
    found = listed(ours(name)(*arguments, **keywords))
    assert len(found) == len(results), f"{len(found)} results, not {len(results)}"
    for i, (got, want) in enumerate(zip(found, results)):
        compare(f"result {i}", got, want.values)
    if grads:
        tracked = [y for y, want in zip(found, results) if want.requires_grad]
        own = sg.autograd.grad(tracked, leaves, mapped(made, cotangents), allow_unused=True)
        for i, (got, want) in enumerate(zip(own, grads)):
            compare(f"gradient {i}", got, want.values)


def described(x):
    return f"{x.values.dtype}{list(x.values.shape)}" if isinstance(x, Leaf) else x


def check(path, names):
    with open(path, "rb") as file:
        cases = [case for case in pickle.load(file) if not names or case[0] in names]
    agreed, refused, failed = collections.Counter(), collections.Counter(), []
    for name, dtype, number, *case in cases:
        try:
            check_sample(name, number, *case)
            agreed[name] += 1
        except Exception as error:
            of_type = not dtype.startswith("float") and "real" in str(error)
            deliberate = isinstance(error, sg.ArgumentError) and (of_type or BAD.search(str(error)))
            if deliberate or isinstance(error, NotImplementedError):
                refused[name] += 1
            else:
                text = " ".join(f"{type(error).__name__}: {error}".split())
                failed.append(f"{name} {dtype} {number} {mapped(described, case[:2])}: {text}")
    failed += [f"{name}: every sample is refused" for name in refused.keys() - agreed.keys()]
    if sg.rank() == 0:
        print(*failed, f"Refused: {dict(refused)}", sep="\n")
        print(
            f"{agreed.total()} samples of {len(agreed)} ops agree on {sg.ranks()} ranks;", end=" "
        )
        print(f"{refused.total()} are refused, and {len(failed)} fail")
    sys.exit(bool(failed) or not cases)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("task", choices=["record", "check"])
    parser.add_argument("cases")
    parser.add_argument("ops", nargs="*")
    parser.add_argument("--most", type=int, default=math.inf)
    args = parser.parse_args()
    record(args.cases, args.most) if args.task == "record" else check(args.cases, args.ops)
