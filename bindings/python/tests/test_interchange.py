"""Blocks pass to and from NumPy, and each side's memory lasts as long as the other needs it."""

import gc
import random
import sys
import unittest
import weakref

import numpy as np
from support import close, live_bytes, main, values

import shardgrad as sg


def churn():
    """Reuses whatever memory has been freed."""
    gc.collect()
    return [sg.full((7, 3), -1.0, dtype=sg.float64, split=0).numpy() for _ in range(8)]


class Interchange(unittest.TestCase):
    def test_uneven_strided_blocks_are_used_in_place(self):
        rank, ranks = sg.rank(), sg.ranks()
        ghosted = np.full((2, rank + 2), float(rank))
        x = sg.from_dlpack(ghosted[:, 1:-1], split=1)
        close(x, [[r for r in range(ranks) for _ in range(r)]] * 2)
        x += 1
        close(ghosted, [[rank] + [rank + 1] * rank + [rank]] * 2)
        self.assertEqual(np.shares_memory(x.to_local(), ghosted), rank > 0)

    def test_what_cannot_be_used_in_place_is_copied(self):
        a = np.arange(6.0)
        for block in [a[::-1], np.broadcast_to(a, (2, 6)), a.astype("i1"), a.astype(">f8")]:
            x = sg.from_numpy(block)
            close(x, block)
            x.zero_()
            self.assertEqual(block.max(), 5)

    def test_the_tape_keeps_an_array_alive(self):
        w, block = sg.ones(3, dtype=sg.float64, requires_grad=True), np.full((2, 3), 2.0)
        alive = weakref.ref(block)
        loss = (sg.from_numpy(block, split=0) * w).tanh().sum() * 0 + (
            sg.from_numpy(block) * w
        ).sum()
        del block
        churn()
        loss.backward()
        close(w.grad, [4] * 3)
        self.assertIsNotNone(alive())
        del loss
        self.assertIsNone(alive())

    def test_an_exported_block_outlives_its_tensor_and_keeps_its_values(self):
        a = values(7, 3)
        x = sg.tensor(a, split=0) * 1
        own, block, exported = x.local_slices, x.to_local(), np.from_dlpack(x)
        self.assertFalse(block.flags.writeable)
        self.assertTrue(np.shares_memory(block, x.to_local()))
        if np.lib.NumpyVersion(np.__version__) >= "2.1.0":
            self.assertTrue(np.shares_memory(block, exported))
        other = x.reshape(7, 3)
        other += 1
        x.zero_()
        del x, other
        churn()
        close(block, a[own])
        close(exported, a[own])

    def test_an_exported_block_outlives_its_context(self):
        with sg.Context():
            x = sg.full(100_000, 2.0)
            block = x.to_local() if sg.rank() == 0 else np.array([2.0])
        churn()
        self.assertEqual(set(block), {2})

    def test_a_partial_sum_is_taken_first(self):
        self.assertEqual(sg.ones(8, split=0).sum().to_local(), 8)

    def test_an_edit_changes_one_tensor(self):
        x = sg.zeros(6, split=0)
        before, later = x.clone(), x + 1
        x.edit()[...] = np.arange(6)[x.local_slices]
        close(sg.stack([x, before, later]), [range(6), [0] * 6, [1] * 6])

    def test_each_rank_frees_in_its_own_order_and_time(self):
        chance, start = random.Random(sg.rank()), live_bytes()
        x, kept = sg.ones(12, split=0, dtype=sg.float64, requires_grad=True), []
        y = x
        for _ in range(40):
            y = y.roll(1, 0) * 1.01 + 0
            kept += [y, y.exp()]
            chance.shuffle(kept)
            del kept[: chance.randrange(4)]
        y.sum().backward()
        close(x.grad, [1.01**40] * 12)
        del x, y, kept
        self.assertEqual(live_bytes(), start)

    def test_memory_stays_flat(self):
        w = sg.nn.Parameter(sg.ones(4))
        optimizer = sg.optim.Adam([w])

        def footprint(steps):
            for _ in range(steps):
                (sg.from_numpy(np.ones((2, 4), "f4"), split=0) @ w).square().mean().backward()
                optimizer.step()
            sys._clear_type_cache()  # it keeps a varying number of attribute names alive
            gc.collect()
            return live_bytes(), sys.getallocatedblocks()

        steps = 2000 if sg.ranks() == 1 else 200
        (live, blocks), (live_after, blocks_after) = footprint(50), footprint(steps)
        self.assertEqual(live_after, live)
        self.assertLess(blocks_after - blocks, steps / 2)


if __name__ == "__main__":
    main()
