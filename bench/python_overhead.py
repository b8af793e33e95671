#!/usr/bin/env python3
"""Times Python ops on tiny tensors. The times include the C calls, so they bound the overhead."""

import timeit

import shardgrad as sg

STATEMENTS = [
    "x + x",
    "x * 2.0",
    "(x + x) * x",
    "x > 0",
    "x.exp()",
    "x.sum()",
    "x.reshape(4, 4)",
    "x[0]",
    "x[:, :, 1:3]",
    "x @ x",
    "F.conv2d(x, w, padding=1)",
    "sg.fft.rfft2(x)",
]

if __name__ == "__main__":
    names = {"sg": sg, "F": sg.nn.functional, "x": sg.ones(1, 1, 4, 4), "w": sg.ones(1, 1, 3, 3)}
    for statement in STATEMENTS:
        seconds = min(timeit.repeat(statement, globals=names, number=200, repeat=15)) / 200
        if sg.rank() == 0:
            print(f"{statement:28} {seconds * 1e6:6.1f} us")
