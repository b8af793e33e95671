"""The networks of tools/bench/workloads other than the FNO, as PyTorch modules on 2-D grids.

A parameter's name is ours, with "weight" for "w" and "bias" for "b". A complex one ends in an axis
(real, imaginary).
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from flow import stepper
from scipy.special import sph_harm_y
from torch import Tensor, nn

Workload = dict[str, Any]
IN_CHANNELS, HEADS, PATCH = 3, 4, 4


class Parts(nn.Module):
    """A module whose layers and parameters are given by name."""

    def __init__(self, **parts: Any) -> None:
        super().__init__()
        self.add(**parts)

    def add(self, suffix: object = "", **parts: Any) -> None:
        for name, part in parts.items():
            setattr(self, f"{name}{suffix}", part)

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)


def uniform(bound: float, *shape: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


class Mlp(Parts):
    def __init__(self, layer: Any, sizes: tuple[int, int, int], act: Any = F.gelu) -> None:
        super().__init__(**{"in": layer(*sizes[:2])}, out=layer(*sizes[1:]), act=act)

    def forward(self, x: Tensor) -> Tensor:
        return self.out(self.act(self["in"](x)))


def pointwise(inputs: int, outputs: int) -> nn.Module:
    return nn.Conv2d(inputs, outputs, 1)


def normed_mlp(width: int, ratio: int) -> Mlp:
    mlp = Mlp(nn.Linear, (width, ratio * width, width))
    mlp.add(norm=nn.LayerNorm(width))
    return mlp


class DoubleConv(Parts):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        for i, channels in enumerate([inputs, width]):
            self.add(i, conv=nn.Conv2d(channels, width, 3, padding=1), norm=nn.GroupNorm(4, width))

    def forward(self, x: Tensor) -> Tensor:
        return F.gelu(self.norm1(self.conv1(F.gelu(self.norm0(self.conv0(x))))))


class UNet(Parts):
    def __init__(self, w: Workload) -> None:
        super().__init__(depth=w["layers"], out=pointwise(w["width"], 1))
        inputs, width = IN_CHANNELS, w["width"]
        for i in range(self.depth):
            self.add(i, down=DoubleConv(inputs, width), up=DoubleConv(2 * width, width))
            self.add(i, grow=nn.ConvTranspose2d(2 * width, width, 2, 2))
            inputs, width = width, 2 * width
        self.middle = DoubleConv(inputs, width)

    def level(self, i: int, x: Tensor) -> Tensor:
        if i == self.depth:
            return self.middle(x)
        skip = self[f"down{i}"](x)
        below = self[f"grow{i}"](self.level(i + 1, F.max_pool2d(skip, 2)))
        return self[f"up{i}"](torch.cat([below, skip], 1))

    def forward(self, x: Tensor) -> Tensor:
        return self.out(self.level(0, x))


class NextBlock(Parts):
    def __init__(self, width: int) -> None:
        super().__init__(norm=nn.LayerNorm(width), mlp=Mlp(nn.Linear, (width, 4 * width, width)))
        self.depthwise = nn.Conv2d(width, width, 7, padding=3, groups=width)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.mlp(self.norm(self.depthwise(x).permute(0, 2, 3, 1))).permute(0, 3, 1, 2)


class ConvNext(Parts):
    def __init__(self, w: Workload) -> None:
        width = w["width"]
        super().__init__(depth=w["layers"], lift=nn.Conv2d(IN_CHANNELS, width, 3, padding=1))
        self.out = nn.Conv2d(width, 1, 3, padding=1)
        for i in range(self.depth):
            self.add(i, down=NextBlock(width), shrink=nn.Conv2d(width, 2 * width, 2, 2))
            self.add(i, up=NextBlock(width), grow=nn.ConvTranspose2d(2 * width, width, 2, 2))
            width *= 2
        self.middle = NextBlock(width)

    def level(self, i: int, x: Tensor) -> Tensor:
        if i == self.depth:
            return self.middle(x)
        skip = self[f"down{i}"](x)
        return self[f"up{i}"](skip + self[f"grow{i}"](self.level(i + 1, self[f"shrink{i}"](skip))))

    def forward(self, x: Tensor) -> Tensor:
        return self.out(self.level(0, self.lift(x)))


def mode_weights(w: Workload) -> nn.Parameter:
    return uniform(w["width"] ** -0.5, w["width"], w["width"], w["modes"], 2)


class FactorisedFno(Parts):
    def __init__(self, w: Workload) -> None:
        width = w["width"]
        super().__init__(depth=w["layers"], spectral0=mode_weights(w), spectral1=mode_weights(w))
        self.add(lift=nn.Linear(IN_CHANNELS, width), hidden=nn.Linear(width, 128))
        self.out = nn.Linear(128, 1)
        for i in range(self.depth):
            self.add(i, mlp=Mlp(nn.Linear, (width, 4 * width, width), F.relu))

    def filtered(self, x: Tensor, axis: int) -> Tensor:
        weight = torch.view_as_complex(self[f"spectral{axis}"])
        rows = x.movedim(1 + axis, 3)
        low = torch.fft.rfft(rows).narrow(3, 0, weight.shape[2])
        rows = torch.fft.irfft(torch.einsum("nrck,cdk->nrdk", low, weight), rows.shape[3])
        return rows.movedim(3, 1 + axis)

    def forward(self, x: Tensor) -> Tensor:
        x = self.lift(x.permute(0, 2, 3, 1))
        for i in range(self.depth):
            update = self[f"mlp{i}"](self.filtered(x, 0) + self.filtered(x, 1))
            x = x + update
        return self.out(self.hidden(update)).permute(0, 3, 1, 2)


class SphericalFno(Parts):
    """On a Gauss grid, with the dense Legendre tables that torch-harmonics uses."""

    def __init__(self, w: Workload) -> None:
        width, count = w["width"], np.arange(w["modes"])
        super().__init__(depth=w["layers"], lift=pointwise(IN_CHANNELS, width))
        self.out = pointwise(width, 1)
        for i in range(self.depth):
            self.add(i, spectral=mode_weights(w), mlp=Mlp(pointwise, (width, 2 * width, width)))
        nodes, weights = np.polynomial.legendre.leggauss(w["grid"][0])
        table = sph_harm_y(count[:, None], count[:, None, None], np.arccos(-nodes), 0).real
        self.register_buffer("synthesis", torch.tensor(table))
        self.register_buffer("analysis", torch.tensor(2 * math.pi * weights * table))

    def filtered(self, x: Tensor, weight: Tensor) -> Tensor:
        def by_table(equation: str, z: Tensor, table: Tensor) -> Tensor:
            return torch.complex(*(torch.einsum(equation, p, table) for p in (z.real, z.imag)))

        zonal = torch.fft.rfft(x, norm="forward").narrow(3, 0, weight.shape[2])
        harmonics = by_table("ncjm,mlj->nclm", zonal, self.analysis)
        harmonics = torch.einsum("nclm,cdl->ndlm", harmonics, torch.view_as_complex(weight))
        zonal = by_table("nclm,mlj->ncjm", harmonics, self.synthesis)
        return torch.fft.irfft(zonal, x.shape[3], norm="forward")

    def forward(self, x: Tensor) -> Tensor:
        x = self.lift(x)
        for i in range(self.depth):
            x = x + self[f"mlp{i}"](self.filtered(x, self[f"spectral{i}"]))
        return self.out(x)


def by_head(x: Tensor) -> Tensor:
    return x.reshape(len(x), -1, HEADS, x.shape[-1] // HEADS).transpose(1, 2)


class SliceAttention(Parts):
    def __init__(self, width: int, slices: int) -> None:
        features = width // HEADS
        super().__init__(norm=nn.LayerNorm(width), slice=nn.Linear(features, slices))
        self.add(**{name: nn.Conv2d(width, width, 3, padding=1) for name in "uf"})
        self.add(**{name: uniform(features**-0.5, features, features) for name in "qkv"})
        self.temperature = nn.Parameter(torch.full((HEADS, 1, 1), 0.5))
        self.out = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        planes = self.norm(x).permute(0, 3, 1, 2)
        u, f = (by_head(conv(planes).permute(0, 2, 3, 1)) for conv in (self.u, self.f))
        shares = torch.softmax(self.slice(u) / self.temperature.clamp(0.1, 5), 3)
        slices = (shares.transpose(2, 3) @ f) / (shares.sum(2).unsqueeze(3) + 1e-5)
        slices = F.scaled_dot_product_attention(*(F.linear(slices, self[n]) for n in "qkv"))
        return self.out((shares @ slices).transpose(1, 2).reshape(x.shape))


class Transformer(Parts):
    """Blocks of attention and an MLP, on (batch, rows, columns, width)."""

    def __init__(self, w: Workload, attention: Callable[[], nn.Module], ratio: int) -> None:
        super().__init__(depth=w["layers"])
        for i in range(self.depth):
            self.add(i, attention=attention(), mlp=normed_mlp(w["width"], ratio))

    def blocks(self, x: Tensor) -> Tensor:
        for i in range(self.depth):
            x = x + self[f"attention{i}"](x)
            x = x + self[f"mlp{i}"](self[f"mlp{i}"].norm(x))
        return x


class Transolver(Transformer):
    def __init__(self, w: Workload) -> None:
        width = w["width"]
        super().__init__(w, lambda: SliceAttention(width, w["modes"]), 1)
        self.add(lift=Mlp(nn.Linear, (IN_CHANNELS, 2 * width, width)), out=nn.Linear(width, 1))
        self.out.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        x = self.blocks(self.lift(x.permute(0, 2, 3, 1)))
        return self.out(self.out.norm(x)).permute(0, 3, 1, 2)


class FullAttention(Parts):
    def __init__(self, width: int) -> None:
        super().__init__(**{name: nn.Linear(width, width) for name in ["q", "k", "v", "out"]})
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norm(x)
        mixed = F.scaled_dot_product_attention(*(by_head(self[name](normed)) for name in "qkv"))
        return self.out(mixed.transpose(1, 2).reshape(x.shape))


class VisionTransformer(Transformer):
    def __init__(self, w: Workload) -> None:
        width = w["width"]
        super().__init__(w, lambda: FullAttention(width), 4)
        self.patches = nn.Conv2d(IN_CHANNELS, width, PATCH, PATCH)
        self.positions = uniform(0.1, *(n // PATCH for n in w["grid"]), width)
        self.out = nn.Linear(width, PATCH * PATCH)

    def forward(self, x: Tensor) -> Tensor:
        x = self.blocks(self.patches(x).permute(0, 2, 3, 1) + self.positions)
        return F.pixel_shuffle(self.out(x).permute(0, 3, 1, 2), PATCH)


class Flow(Parts):
    def __init__(self, w: Workload) -> None:
        wrapped: dict[str, Any] = dict(kernel_size=3, padding=1, padding_mode="circular")
        super().__init__(w=w, hidden=nn.Conv2d(1, w["width"], **wrapped))
        self.out = nn.Conv2d(w["width"], 1, **wrapped)

    def forward(self, x: Tensor) -> Tensor:
        spectrum = torch.fft.rfft2(x[:, :1])

        def table(values: np.ndarray) -> Tensor:
            return torch.tensor(values).to(spectrum if np.iscomplexobj(values) else x)

        advance = stepper(
            torch.fft, self.w["grid"], table, lambda f: self.out(F.gelu(self.hidden(f)))
        )
        for _ in range(self.w["layers"]):
            spectrum = advance(spectrum)
        return torch.fft.irfft2(spectrum, self.w["grid"])


class Pinn(Parts):
    """The Laplacian of an MLP, at the points whose coordinates are the input's channels."""

    def __init__(self, w: Workload) -> None:
        super().__init__(depth=w["layers"], out=nn.Linear(w["width"], 1))
        for i in range(self.depth):
            self.add(i, hidden=nn.Linear(w["width"] if i else IN_CHANNELS, w["width"]))

    def forward(self, x: Tensor) -> Tensor:
        u = points = x.flatten(2).transpose(1, 2).detach().requires_grad_()
        for i in range(self.depth):
            u = torch.tanh(self[f"hidden{i}"](u))

        def gradient(y: Tensor) -> Tensor:
            return torch.autograd.grad(y.sum(), points, create_graph=True)[0]

        first = gradient(self.out(u))
        terms = [gradient(first[..., a])[..., a] for a in range(IN_CHANNELS)]
        return torch.stack(terms).sum(0).reshape(len(x), 1, *x.shape[2:])


def neuraloperator_fno(w: Workload) -> nn.Module:
    from neuralop.models import FNO

    return FNO(
        n_modes=(2 * w["modes"],) * len(w["grid"]),
        in_channels=IN_CHANNELS,
        out_channels=1,
        hidden_channels=w["width"],
        n_layers=w["layers"],
        positional_embedding=None,
    )


NETWORKS: dict[str, Callable[[Workload], nn.Module]] = dict(
    unet=UNet,
    convnext=ConvNext,
    ffno=FactorisedFno,
    sfno=SphericalFno,
    transolver=Transolver,
    vit=VisionTransformer,
    flow=Flow,
    pinn=Pinn,
    gated=neuraloperator_fno,
)
