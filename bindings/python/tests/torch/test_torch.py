"""shardgrad.torch, against PyTorch and neuraloperator themselves."""

import copy
import io
import sys
import unittest
import warnings
from pathlib import Path

import torch
from neuralop import LpLoss, Trainer
from neuralop.models import FNO

sys.path += [str(Path(__file__).parents[1]), str(Path(__file__).parents[4] / "scripts")]

from export_neuraloperator import ExportError, export  # noqa: E402
from support import close, main, shared_folder  # noqa: E402

import shardgrad as sg  # noqa: E402

MODELS = [
    ((12, 10), {}),
    ((11, 9), {}),
    ((9, 12), {"n_modes": (5, 5), "factorization": "Tucker", "rank": 0.5}),
    ((12, 10), {"norm": "group_norm", "domain_padding": [0.25, 0.1]}),
    ((7, 8), {"norm": "instance_norm", "use_channel_mlp": False, "fno_skip": "soft-gating"}),
    ((3, 4), {"n_modes": (8, 8), "positional_embedding": None, "channel_mlp_skip": None}),
    ((13,), {"n_modes": (6,), "max_n_modes": (8,), "separable": True, "domain_padding": 0.2}),
    ((5, 7, 6), {"n_modes": (4, 3, 4), "fno_skip": None}),
]


def fno(**options):
    torch.manual_seed(0)
    sizes = {"n_modes": (6, 4), "in_channels": 2, "out_channels": 1, "hidden_channels": 6}
    return FNO(**sizes | {"n_layers": 2} | options)


def losses(model, x, y):
    optimizer, found = torch.optim.SGD(model.parameters(), lr=0.05), []
    for _ in range(3):
        optimizer.zero_grad()
        loss = (model(x) - y).square().mean()
        loss.backward()
        optimizer.step()
        found.append(loss.item())
    return found


class Functions(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)

    def test_blocks_pass_by_dlpack_with_no_copy(self):
        block = torch.ones(sg.rank() + 1, 3)
        x = sg.from_dlpack(block, split=0)
        self.assertEqual(torch.from_dlpack(x).data_ptr(), block.data_ptr())
        y = x + 1
        self.assertEqual(torch.from_dlpack(y).data_ptr(), y.to_local().ctypes.data)

    def test_a_function_has_first_and_second_derivatives(self):
        def function(x, power, w):
            return sg.fft.rfft(x.roll(1, 0) ** power, dim=0) * w, x.sum()

        apply = sg.torch.as_function(function, [0]).apply
        x = torch.randn(4, dtype=torch.float64, requires_grad=True)
        w = torch.randn(3, dtype=torch.complex128, requires_grad=True)
        close(apply(x, 3, w)[0].detach(), (torch.fft.rfft(x.roll(1) ** 3) * w).detach())
        self.assertTrue(torch.autograd.gradcheck(apply, (x, 3, w), fast_mode=True))
        self.assertTrue(torch.autograd.gradgradcheck(apply, (x, 3, w), fast_mode=True))

    def test_a_random_function_refuses_a_second_pass(self):
        x = torch.randn(50, requires_grad=True)
        loss = sg.torch.as_function(sg.nn.functional.dropout).apply(x).sum()
        loss.backward(retain_graph=True)
        self.assertRaisesRegex(sg.UsageError, "another result", loss.backward)

    @unittest.skipIf(sg.ranks() == 1, "one rank cannot differ")
    def test_ranks_with_different_batches_are_told(self):
        with self.assertRaisesRegex(sg.UsageError, "different inputs"):
            sg.torch.as_function(sg.exp, [0]).apply(torch.randn(9).roll(sg.rank()))


class Neuraloperator(unittest.TestCase):
    def test_training_follows_the_same_losses_and_weights(self):
        for grid, options in MODELS:
            with self.subTest(grid=grid, **options):
                theirs = fno(**options)
                ours = sg.torch.from_neuraloperator(copy.deepcopy(theirs))
                x, y = torch.randn(2, 2, *grid), torch.randn(2, 1, *grid)
                close(ours(x).detach(), theirs(x).detach(), 2e-5)
                close(losses(ours, x, y), losses(theirs, x, y), 1e-5)
                for got, want in zip(ours.parameters(), theirs.parameters()):
                    gap = (got.grad - want.grad).norm()
                    self.assertLess(gap, 1e-3 * want.grad.norm() + 1e-6)

    def test_the_twin_shares_its_parameters_and_can_be_saved(self):
        theirs, x = fno(), torch.randn(1, 2, 8, 8)
        ours = sg.torch.from_neuraloperator(theirs)
        self.assertEqual(list(map(id, ours.parameters())), list(map(id, theirs.parameters())))
        self.assertEqual(ours.state_dict().keys(), theirs.state_dict().keys())
        torch.save(ours, file := io.BytesIO())
        loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
        with torch.no_grad():
            before = ours(x)
            theirs.projection.fcs[1].bias += 1
            close(ours(x), before + 1, 1e-5)
            close(loaded(x), before, 1e-6)

    def test_the_trainer_works_as_before(self):
        def trained(convert):
            model = convert(fno())
            data = [{"x": torch.randn(2, 8, 8), "y": torch.randn(1, 8, 8)} for _ in range(4)]
            loader = torch.utils.data.DataLoader(data, batch_size=2, shuffle=True)
            optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
            schedule, loss = torch.optim.lr_scheduler.StepLR(optimizer, 1), LpLoss(d=2)
            found = Trainer(model=model, n_epochs=2).train(
                loader,
                {8: loader},
                optimizer,
                schedule,
                training_loss=loss,
                eval_losses={"l2": loss},
            )
            return [float(found[name]) for name in ("train_err", "8_l2")]

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            close(trained(sg.torch.from_neuraloperator), trained(lambda model: model), 1e-5)

    def test_each_rank_may_pass_its_own_block(self):
        theirs = fno(domain_padding=0.2)
        ours = sg.torch.from_neuraloperator(copy.deepcopy(theirs), local=True)
        x = torch.randn(2, 2, 10, 6, requires_grad=True)
        own = sg.zeros(x.shape, split=2).local_slices[2]
        block = x.detach()[:, :, own].requires_grad_()
        y, whole = ours(block), theirs(x)
        y.square().sum().backward()
        whole.square().sum().backward()
        close(y.detach(), whole.detach()[:, :, own], 1e-5)
        close(block.grad, x.grad[:, :, own], 1e-5)
        for got, want in zip(ours.parameters(), theirs.parameters()):
            close(got.grad, want.grad, 1e-4)

    def test_ranks_that_were_seeded_apart_are_brought_together(self):
        model = fno()
        torch.manual_seed(sg.rank())
        torch.nn.init.normal_(model.lifting.fcs[0].weight)
        sg.torch.from_neuraloperator(model)(torch.randn(1, 2, 8, 8)).sum().backward()
        torch.manual_seed(0)
        close(model.lifting.fcs[0].weight.detach(), torch.randn(12, 4, 1))

    def test_an_export_predicts_the_same(self):
        model, x = fno(n_modes=(5, 4), factorization="Tucker", rank=0.5), torch.randn(1, 2, 8, 8)
        with shared_folder() as folder:
            with sg.context().together():
                if sg.rank() == 0:
                    export(model, folder / "model.safetensors")
            loaded = sg.Model.load(folder / "model.safetensors")
            self.assertRaisesRegex(ExportError, "norm", export, fno(norm="group_norm"), folder)
        close(loaded(sg.torch.from_torch(x, 2)), model(x).detach(), 1e-5)

    def test_what_is_lacking_is_named(self):
        convert = sg.torch.from_neuraloperator
        self.assertRaisesRegex(NotImplementedError, "stabilizer", convert, fno(stabilizer="tanh"))
        self.assertRaisesRegex(TypeError, "Linear", convert, torch.nn.Linear(1, 1))


if __name__ == "__main__":
    main()
