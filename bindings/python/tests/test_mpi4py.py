"""Contexts on a program's own communicators and meshes."""

import unittest

import numpy as np
from mpi4py import MPI
from support import close, main, values

import shardgrad as sg

WORLD = MPI.COMM_WORLD


class Communicators(unittest.TestCase):
    def test_a_cartesian_communicator_is_the_mesh(self):
        shape = MPI.Compute_dims(WORLD.size, 2)
        grid, a = WORLD.Create_cart(shape), values(5, 7)
        with sg.Context(grid) as ctx:
            self.assertEqual((ctx.mesh, ctx.coords), (tuple(shape), tuple(grid.coords)))
            x = sg.tensor(a, split=(0, 1))
            close(sg.fft.fft2(x), np.fft.fft2(a))
            close(sg.from_numpy(a[x.local_slices], split=(0, 1)), a)
            self.assertEqual(WORLD.allreduce(len(sg.tensor(a, split=0).to_local())), 5)

    def test_groups_of_ranks_work_apart(self):
        group = WORLD.Split(WORLD.rank % 2)
        with sg.Context(group, mesh=(1, group.size)) as ctx:
            total = sg.from_numpy(np.array([WORLD.rank]), split=(None, 0)).sum().item()
            self.assertEqual((total, ctx.ranks), (group.allreduce(WORLD.rank), group.size))
        self.assertEqual(sg.ranks(), WORLD.size)

    def test_what_is_no_communicator_is_refused(self):
        self.assertRaises(TypeError, sg.Context, 0)
        self.assertRaisesRegex(sg.Error, "null", sg.Context, MPI.COMM_NULL)


if __name__ == "__main__":
    main()
