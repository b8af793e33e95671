"""Modules, optimisers, files, checkpoints and models."""

import unittest

import numpy as np
from support import close, main, shared_folder, values

import shardgrad as sg
from shardgrad import nn


def network():
    return nn.Sequential(
        nn.Conv1d(1, 4, 3, padding=1, padding_mode="circular"), nn.BatchNorm1d(4), nn.GELU(),
        nn.Dropout(0.1), nn.ConvTranspose1d(4, 2, 2, stride=2), nn.AvgPool1d(2), nn.GroupNorm(1, 2),
        nn.Conv1d(2, 1, 1), nn.LayerNorm(8), nn.Linear(8, 8),
    )  # fmt: skip


class Training(unittest.TestCase):
    def test_an_optimiser_updates_the_callers_own_tensors(self):
        a = values(3, 5)
        w = sg.tensor(a, split=1).t().requires_grad_()
        (w * w).sum().backward()
        for optimizer, factor in [
            (sg.optim.SGD([w], lr=0.25), 0.5),
            (sg.optim.Adam([w], lr=0), 0.5),
        ]:
            optimizer.step()
            close(w, a.T * factor)
            (w * w).sum().backward()
        optimizer.lr = 0.1
        optimizer.step()
        close(w, a.T / 2 - 0.1 * np.sign(a.T), 1e-6)
        self.assertEqual((optimizer.steps, w.grad), (2, None))
        self.assertRaisesRegex(sg.ArgumentError, "leaf", sg.optim.SGD, [w * 2])
        self.assertRaises(sg.ArgumentError, sg.optim.SGD, [w, w])

    def test_a_resumed_run_ends_with_the_same_bits(self):
        def run(folder, stop, resume):
            sg.manual_seed(resume)
            model = network()
            optimizer = sg.optim.AdamW(model, lr=0.02, clip_norm=1)
            sources = folder / "x.npy", f"{folder}/x.npy[:,:,::-1]"
            loader = sg.Loader(*sources, batch_size=4, shuffle=True, dtype=sg.float32, split=2)
            if resume:
                optimizer.load_checkpoint(folder / "run.safetensors", loader)
            losses = []
            while True:
                for x, y in loader:
                    self.assertEqual(len(loader.samples), len(x))
                    losses.append(nn.MSELoss()(model(x), y))
                    losses[-1].backward()
                    optimizer.step()
                    if optimizer.steps == stop:
                        optimizer.save_checkpoint(folder / "run.safetensors", loader)
                        return model.eval(), [loss.item() for loss in losses]

        with shared_folder() as folder:
            sg.save(sg.tensor(values(10, 1, 8), split=0), folder / "x.npy")
            whole, losses = run(folder, 12, False)
            run(folder, 5, False)
            resumed, rest = run(folder, 12, True)
        self.assertEqual(rest, losses[5:])
        self.assertLess(sum(losses[-3:]), sum(losses[:3]))
        self.assertTrue(sg.equal(whole(sg.ones(1, 1, 8)), resumed(sg.ones(1, 1, 8))))

    def test_a_state_passes_through_a_file(self):
        saved, other, x = network().eval(), network().eval(), sg.randn(2, 1, 8)
        with shared_folder() as folder:
            sg.save(saved.state_dict(), folder / "nét.safetensors", {"note": "naïve"})
            file = sg.File(folder / "nét.safetensors")
            other.load_state_dict(file)
            self.assertEqual(file.metadata("note"), "naïve")
            self.assertEqual(file.arrays["1.running_var"]["shape"], (4,))
            source = sg.Source(f"{folder}/nét.safetensors:9.weight")
            close(source.read(2, 3, split=1), saved[9].weight[2:5])
            close(
                source.gather([5, 1], [0, 6], frames=2),
                saved[9].weight[[[5], [1]], [[0, 1], [6, 7]]],
            )
            close(sg.load(f"{folder}/nét.safetensors:9.bias"), saved[9].bias)
            source.close()
            self.assertRaises(sg.UsageError, source.read)
        self.assertTrue(sg.equal(saved(x), other(x)))
        self.assertRaisesRegex(sg.ArgumentError, "lacks", other.load_state_dict, {})

    def test_a_frozen_parameter_stays(self):
        model = nn.FNO((2, 2), width=3, layers=1, hidden=4)
        named = dict(model.named_parameters())
        optimizer, before = sg.optim.Adam(model.parameters(), lr=0.1), model.state_dict()
        named["lift.w"].requires_grad = False
        model(sg.randn(2, 1, 6, 5, split=2)).square().mean().backward()
        optimizer.step()
        self.assertEqual(
            [name for name in named if sg.equal(named[name], before[name])], ["lift.w"]
        )

    def test_a_model_trains_and_loads(self):
        x = sg.tensor(values(4, 2, 8, 8) + 300, split=2)
        model = sg.Model("fno", in_channels=2, width=4, layers=1, hidden=8, modes=2)
        optimizer = sg.optim.Adam(model, lr=0.02)
        losses = [model.train_step(x, 2 * x, optimizer).item() for _ in range(10)]
        self.assertLess(model.train_step(x, 2 * x).item(), losses[0] * 0.95)
        with shared_folder() as folder:
            model.save(folder / "model.safetensors")
            loaded = sg.Model.load(folder / "model.safetensors")
        close(loaded(x), model.predict(x))
        self.assertEqual((loaded.options["network"], loaded.options["width"]), ("fno", 4))


if __name__ == "__main__":
    main()
