"""Every rank raises from the same call, and the context then works again."""

import unittest

import numpy as np
from support import close, main

import shardgrad as sg


def is_last():
    return sg.rank() == sg.ranks() - 1


class Errors(unittest.TestCase):
    def tearDown(self):
        self.assertEqual(sg.arange(5, split=0).sum().item(), 10)

    def test_bad_arguments_name_their_cause(self):
        x = sg.ones(2, 3, split=0)
        self.assertRaisesRegex(sg.ArgumentError, "add", sg.add, x, sg.ones(4))
        self.assertRaisesRegex(TypeError, "ndarray", sg.exp, np.ones(2))
        self.assertRaisesRegex(TypeError, "list", sg.cat, [x, [1]])
        self.assertRaisesRegex(ValueError, "out of range", x.unsqueeze, 2**32)
        self.assertRaisesRegex(ValueError, "the most is 8", sg.zeros, [1] * 9)
        self.assertRaisesRegex(ValueError, "null character", sg.load, "x.npy\0y")
        self.assertRaisesRegex(OSError, "absent.npy", sg.load, "absent.npy")
        self.assertRaisesRegex(TypeError, "spilt", sg.zeros, 2, spilt=0)
        self.assertRaisesRegex(TypeError, "numbers", sg.tensor, ["a"])
        self.assertRaisesRegex(TypeError, "float16", x.to, np.float16)

    def test_one_ranks_bad_index_raises_on_all(self):
        index = sg.from_numpy(np.array([99 if is_last() else 0]), split=0)
        self.assertRaisesRegex(sg.ArgumentError, "99", sg.index_select, sg.ones(4), 0, index)

    def test_one_rank_out_of_memory_raises_on_all(self):
        split = sg.layout(0, {0: [0] * (sg.ranks() - 1) + [2**52]})
        with self.assertRaises(MemoryError):
            sg.ones(2**52, split=split).flip(0).sum().item()

    def test_one_ranks_bad_block_raises_on_all(self):
        block = np.array(["a"] if is_last() else [1.0])
        self.assertRaisesRegex(Exception, "holds numbers", sg.from_numpy, block, 0)

    def test_an_exception_in_one_ranks_kernel_raises_on_all(self):
        @sg.custom_op()
        def fussy(u):
            if is_last():
                raise KeyError("100% wrong")
            return u

        wanted = KeyError if is_last() else sg.Error
        self.assertRaisesRegex(wanted, "100% wrong", fussy, sg.ones(8, split=0))
        self.assertRaisesRegex(Exception, "shape", sg.custom_op()(lambda u: u[1:]), sg.ones(8))

    def test_an_exception_in_one_ranks_backward_rule_raises_on_all(self):
        same = sg.custom_op()(lambda u: u)

        @same.backward
        def _(grad, u):
            if is_last():
                raise KeyError("no rule")
            return grad * u.sum()

        x = sg.ones(8, split=0, requires_grad=True)
        with self.assertRaisesRegex(KeyError if is_last() else sg.Error, "no rule"):
            same(x).sum().backward()
        self.assertIsNone(x.grad)
        x.sum().backward()
        close(x.grad, [1] * 8)

    def test_a_block_of_ones_own_can_fail_together(self):
        with self.assertRaisesRegex(Exception, "division by zero"), sg.context().together():
            self.assertEqual(1 / (not is_last()), 1)

    @unittest.skipIf(sg.ranks() == 1, "one rank cannot differ")
    def test_ranks_that_differ_are_told(self):
        self.assertRaisesRegex(sg.UsageError, "different arrays", sg.tensor, [1.0, sg.rank()])
        self.assertRaises(sg.UsageError, sg.manual_seed, sg.rank())
        self.assertRaises(sg.UsageError, sg.exp if is_last() else sg.sin, sg.ones(2))

    def test_a_closed_context_refuses_its_tensors(self):
        with sg.Context(check_nan=True):
            x = sg.ones(3, split=0)
            self.assertRaises(sg.NaNError, sg.sqrt, -x)
            source = sg.nn.FNO((2,), width=2)
        for use in [x.exp, x.numpy, lambda: x + sg.ones(3), lambda: sg.ones(3) + x]:
            self.assertRaises(sg.UsageError, use)
        self.assertRaises(sg.UsageError, source, sg.ones(1, 1, 8))
        self.assertRaisesRegex(sg.ArgumentError, "mesh", sg.Context, mesh=(7, 3))


if __name__ == "__main__":
    main()
