"""Gradients, and functions that the engine calls back."""

import gc
import unittest

import numpy as np
from support import close, live_bytes, main, values

import shardgrad as sg

F = sg.nn.functional


def leaf(*shape, split=0, seed=0):
    return sg.tensor(values(*shape, seed=seed), split=split, requires_grad=True)


@sg.custom_op("x -> x", halo=[(1, 1)], edges="periodic")
def advect(u, speed=1):
    return speed * u[1:-1] * (u[2:] - u[:-2])


@advect.backward_kernel
def _(grad, u, speed=1):
    result = np.zeros_like(u)
    result[1:-1] += speed * grad * (u[2:] - u[:-2])
    result[2:] += speed * grad * u[1:-1]
    result[:-2] -= speed * grad * u[1:-1]
    return result


@sg.custom_op("ij, j -> i, ij")
def product_and_cube(a, b):
    return a @ b, a**3


@product_and_cube.backward
def _(grad_product, grad_cube, a, b):
    return grad_product.outer(b) + 3 * a**2 * grad_cube, grad_product @ a


class Autograd(unittest.TestCase):
    def test_a_convolution_and_a_transform_have_the_gradient_of_one_rank(self):
        def gradient(split):
            x, w = leaf(2, 2, 5, 6, split=split), leaf(3, 2, 3, 3, split=None, seed=1)
            (sg.fft.rfft2(F.conv2d(x, w, padding=1)).abs() ** 2).mean().backward()
            return x.grad.numpy(), w.grad.numpy()

        for got, want in zip(gradient(2), gradient(None)):
            close(got, want)

    def test_gradients_accumulate_until_they_are_written(self):
        x = leaf(5)
        self.assertIsNone(x.grad)
        y = x * 3
        y.backward(sg.ones(5), retain_graph=True)
        y.sum().backward()
        close(x.grad, [6] * 5)
        self.assertRaises(sg.UsageError, y.sum().backward)
        x.grad *= 2
        close(x.grad, [12] * 5)
        x.grad.zero_()
        close(x.grad, [0] * 5)
        total, x.grad = x.grad, None
        self.assertIsNone(x.grad)
        x.sum().backward()
        total += 5
        close(sg.stack([total, x.grad]), [[5] * 5, [1] * 5])
        self.assertRaises(sg.ArgumentError, (x * 2).backward)

    def test_a_leaf_changes_only_off_the_tape(self):
        x = leaf(5)
        self.assertRaises(sg.UsageError, x.add_, 1)
        with sg.no_grad():
            x -= x
            self.assertFalse((x * 2).requires_grad)
            with sg.enable_grad():
                self.assertTrue((x * 2).requires_grad)
        self.assertTrue(x.is_leaf and x.requires_grad and sg.is_grad_enabled())
        loss = (x * x).sum()
        x.data += 1
        x[1].data.zero_()
        x.detach()[2] = 7
        close(x, [1, 0, 7, 1, 1])
        sg.set_grad_enabled(False)
        with sg.set_grad_enabled(True):
            self.assertTrue((x * 2).requires_grad)
        self.assertFalse((x * 2).requires_grad)
        sg.set_grad_enabled(True)
        self.assertRaisesRegex(sg.UsageError, "overwritten", loss.backward)
        self.assertFalse((x.requires_grad_(False) * 2).requires_grad)

    def test_higher_derivatives_and_tangents(self):
        x, a = leaf(5), values(5)
        (slope,) = sg.autograd.grad([(x**3).sum(), x], x, [None, x.new_ones(5)], create_graph=True)
        close(slope, 3 * a**2 + 1)
        close(sg.autograd.grad(slope.sum(), x)[0], 6 * a)
        close(sg.autograd.jvp(sg.sin, x.detach(), x.detach())[1], np.cos(a) * a)

    def test_a_checkpointed_function_lasts_as_long_as_its_tape(self):
        x, calls = leaf(6), []

        def loss(apply):
            sg.manual_seed(1)
            scale = sg.tensor(values(6, seed=2))

            def layer(u, power):
                calls.append(power)
                return F.dropout(u.tanh() * scale, 0.5) ** power

            return (apply(layer, x, 2) * 3).sum()

        plain, recomputed = loss(lambda f, *args: f(*args)), loss(sg.checkpoint)
        gc.collect()
        close(sg.autograd.grad(recomputed, x)[0], sg.autograd.grad(plain, x)[0])
        self.assertEqual(len(calls), 3)

    def test_a_loop_keeps_few_states(self):
        def body(step, u, total):
            return u.roll(1, 0) * 1.01, total + u.sum() * step

        x, start = leaf(1200), live_bytes()
        _, total = sg.checkpoint_loop(body, 64, x, x.new_zeros(()))
        self.assertLess(live_bytes() - start, 32 * x.to_local().nbytes)
        total.backward()
        close(x.grad, [sum(1.01**step * step for step in range(64))] * 1200)
        self.assertRaises(sg.Error, sg.autograd.grad, x.sum(), leaf(2))

    def test_a_kernel_gets_its_ghosts_and_keywords(self):
        x, a = leaf(3), values(3)
        close(advect(x, speed=2), 2 * a * (np.roll(a, -1) - np.roll(a, 1)))
        self.assertTrue(sg.gradcheck(lambda u: advect(u, speed=2), x, splits=True))

    def test_a_rule_in_ops_has_second_derivatives(self):
        a, b = leaf(2, 3, split=1), leaf(3, seed=1)
        close(product_and_cube(a, b)[0], values(2, 3) @ values(3, seed=1))

        def joined(a, b):
            product, cube = sg.checkpoint(product_and_cube, a, b, outputs=2)
            return product * cube.sum(1)

        self.assertTrue(sg.gradcheck(joined, [a, b], second_order=True, fast_mode=True))

    def test_a_kernel_can_ask_where_its_block_is(self):
        @sg.custom_op()
        def indices(u, place):
            return np.arange(place.shapes[0][0], dtype=u.dtype)[place.slices[0]]

        close(indices(sg.zeros(7, split=0)), np.arange(7))

    def test_the_checker_finds_a_wrong_gradient(self):
        self.assertRaises(sg.GradcheckError, sg.gradcheck, lambda u: u * u.detach(), leaf(3))

    def test_a_replay_gives_the_result_of_its_function(self):
        step = sg.Replay(lambda a, b: (a * b).sum())
        for n in range(3):
            self.assertEqual(step(sg.ones(4, split=0), sg.full(4, float(n))).item(), 4 * n)


if __name__ == "__main__":
    main()
