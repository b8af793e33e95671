"""Operators, indexing and writing, against NumPy."""

import copy
import math
import operator
import unittest

import numpy as np
from support import DEVICE, close, main, needs_host_memory, values

import shardgrad as sg

K = np.s_
KEYS = [
    1, -1, (), K[...], None, K[:, 2], K[1::2, None, -2], K[..., 3:1], K[::-2, ..., 4:0:-3],
    [1, 0, -1], [], K[:, [1, 3], [0, 4]], K[[0, 2], :, [1, 1]], K[[[0], [2]], np.array([1, 3])],
    values(3, 4, 5) > 0, K[:, values(4, 5) > 0.5], K[1, 2, 3], K[-9:2, 1, 4:2],
    K[: 10**30 : 10**30], True,
]  # fmt: skip


class Tensors(unittest.TestCase):
    def test_a_tensor_takes_the_type_that_holds_its_data(self):
        for data, dtype in [
            ([1.5], sg.float32), ([1], sg.int64), (True, sg.bool), (1j, sg.complex64),
            (np.ones(2), sg.float64), (np.ones(2, ">i2"), sg.int64), (np.float16(2), sg.float32),
        ]:  # fmt: skip
            x = sg.tensor(data)
            self.assertIs(x.dtype, dtype)
            close(x, data)
        self.assertEqual(sg.full((2,), 2**60 + 1, split=0).tolist(), [2**60 + 1] * 2)
        self.assertEqual(sg.arange(10, 0, -3, split=0).tolist(), [10, 7, 4, 1])
        close(sg.arange(0, 1, 0.25), [0, 0.25, 0.5, 0.75])

    def test_a_split_says_where_the_blocks_are(self):
        a, last = values(7, 3), sg.ranks() - 1
        x = sg.tensor(a, split=sg.layout(0, {0: [0] * last + [7]}))
        self.assertEqual(x.to_local().shape, (7 if sg.rank() == last else 0, 3))
        self.assertEqual(sg.zeros_like(x).layout, x.layout)
        y = x.redistribute(1)
        self.assertEqual(y.placements, (1 if last else None,))
        close(y.to_local(), a[y.local_slices])
        if DEVICE != "cpu":
            self.assertRaises(BufferError, y.__dlpack__, copy=False, max_version=(1, 0))

    def test_operators_take_tensors_arrays_and_numbers_on_both_sides(self):
        a, b = abs(values(5, 4)) + 0.5, abs(values(4, seed=1)) + 0.5
        x, y = sg.tensor(a, split=0), sg.tensor(b, split=0)
        for name in "add sub mul truediv floordiv mod pow lt le gt ge eq ne".split():
            op = getattr(operator, name)
            for left, right, want in [
                (x, y, op(a, b)), (x, b, op(a, b)), (a, y, op(a, b)), (x, 2, op(a, 2)),
                (1.5, y, op(1.5, b)), (np.float64(1.5), y, op(1.5, b)),
            ]:  # fmt: skip
                got = op(left, right)
                self.assertIsInstance(got, sg.Tensor)
                close(got, want)
        close(x @ y, a @ b)
        close((x > 1) & ~(y > 1) | (x < 0.6), (a > 1) & ~(b > 1) | (a < 0.6))
        close(x * 2j + 1, a * 2j + 1)

    def test_types_are_promoted_as_in_pytorch(self):
        single, whole = sg.ones(2), sg.arange(2)
        self.assertIs((single * sg.tensor(np.float64(2))).dtype, sg.float32)
        self.assertIs((single * sg.ones(2, dtype=np.float64)).dtype, sg.float64)
        self.assertIs((whole * 2.0).dtype, sg.float32)
        self.assertIs((whole / 2).dtype, sg.float32)
        self.assertIs(((whole > 0) + (whole > 0)).dtype, sg.bool)
        big = sg.tensor([2**62 + 5, -(2**62) - 5, 2**63 - 1], split=0)
        for divisor in (1, 3, -7):
            self.assertEqual((big // divisor).tolist(), [n // divisor for n in big.tolist()])
        self.assertEqual((sg.tensor([3, -2]) ** 39).tolist(), [3**39, -(2**39)])

    def test_indexing_reads_writes_and_differentiates(self):
        a = values(3, 4, 5)
        for split, key in enumerate(KEYS):
            with self.subTest(key=key):
                x = sg.tensor(a, split=split % 3, requires_grad=True)
                close(x[key], a[key])
                new, want, kept = values(*a[key].shape, seed=1), a.copy(), np.ones_like(a)
                want[key], kept[key] = new, 0
                y, part = x * 1, sg.tensor(new, requires_grad=True)
                y[key] = part
                close(y, want)
                (y * y / 2).sum().backward()
                close(x.grad, a * kept)
                close(part.grad, new)
        y = sg.zeros(3, split=0)
        y[[2, 0, -1]] = [1, 2, 3]
        close(y, [2, 0, 3])

    def test_a_bad_index_is_an_error(self):
        x = sg.zeros(3, 4, split=0)
        rows = sg.tensor([0, 1, 3], split=0)
        for key in [3, (0, 0, 0), (0, -5), rows, ([0], [4]), np.ones(4, bool), 0.5, 2**32]:
            self.assertRaises(IndexError, x.__getitem__, key)
        self.assertEqual(len(list(x)), 3)

    def test_a_write_through_an_index_reaches_the_tensor(self):
        x = sg.zeros(2, 3, split=1)
        before = x.reshape(6)
        x[0][1] = 5
        x[1] += 1
        x[:, 2].mul_(3)
        x[x > 4] = math.inf
        close(x, [[0, math.inf, 0], [1, 1, 3]])
        close(before, np.zeros(6))
        chained = sg.zeros(1)
        for _ in range(400):
            chained = chained.detach()
        self.assertEqual(chained.add_(1).item(), 1)
        row = x[0]
        x[0, 1] = 2
        row += 1
        close(x, [[1, 3, 1], [1, 1, 3]])
        self.assertRaises(sg.ArgumentError, sg.arange(2).__iadd__, 0.5)

    def test_random_numbers_follow_the_seed_and_not_the_split(self):
        sg.manual_seed(3)
        first = sg.randn(5, 4, split=0)
        self.assertFalse(sg.equal(first, sg.randn(5, 4)))
        sg.manual_seed(3)
        self.assertTrue(sg.equal(first, sg.randn(5, 4, split=1)))

    def test_a_copy_is_a_tensor_of_its_own(self):
        x = sg.nn.Parameter(sg.ones(4, split=0))
        twin = copy.deepcopy(x)
        twin.data.zero_()
        self.assertTrue(isinstance(twin, sg.nn.Parameter) and twin.requires_grad)
        self.assertEqual((x.tolist(), twin.tolist()), ([1] * 4, [0] * 4))

    @needs_host_memory
    def test_one_rank_may_print(self):
        x = sg.arange(6.0, split=0)
        total = x.sum()
        if sg.rank() == 0:
            self.assertIn("[0., 1.", repr(x))
            self.assertIn("float32", repr(total))
        self.assertEqual(f"{total:.1f}", "15.0")

    def test_the_generated_calls_take_keywords_and_names(self):
        x = sg.arange(4.0, split=0)
        close(sg.capi.pad(x, 1, 2, edges="periodic"), [3, 0, 1, 2, 3, 0, 1])
        self.assertIn("default: constant", sg.capi.pad.__doc__)
        self.assertRaisesRegex(ValueError, "'periodic'", sg.capi.pad, x, 1, 1, edges="wrap")


if __name__ == "__main__":
    main()
