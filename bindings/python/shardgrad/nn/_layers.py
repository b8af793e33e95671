"""The layers of torch.nn that the engine has, with parameters that are drawn as they are there.

Each takes `dtype` and `ctx` as its last keywords.
"""

import math
from collections.abc import Callable
from typing import Any, ClassVar

from .. import _values as v
from .._creation import ones, zeros
from .._tensor import Tensor
from . import functional as F
from ._module import Module, Parameter


def _uniform(shape: tuple[int, ...], fan_in: int, options: dict[str, Any]) -> Parameter:
    bound = 1 / math.sqrt(max(fan_in, 1))
    return Parameter(zeros(shape, **options).uniform_(-bound, bound))


class Linear(Module):
    """x @ weight.T + bias, on the last axis."""

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, **options: Any
    ) -> None:
        self.weight = _uniform((out_features, in_features), in_features, options)
        self.bias = _uniform((out_features,), in_features, options) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight, self.bias)


class _Conv(Module):
    axes: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: v.Dims,
        stride: v.Dims = 1,
        padding: v.Dims | str = 0,
        dilation: v.Dims = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        **options: Any,
    ) -> None:
        shape = (out_channels, in_channels // groups, *F.per_axis(kernel_size, self.axes))
        self.weight = _uniform(shape, math.prod(shape[1:]), options)
        self.bias = _uniform((out_channels,), math.prod(shape[1:]), options) if bias else None
        self._arguments, self.padding_mode = (stride, padding, dilation, groups), padding_mode

    def forward(self, x: Tensor) -> Tensor:
        conv = (F.conv1d, F.conv2d, F.conv3d)[self.axes - 1]
        return conv(x, self.weight, self.bias, *self._arguments, padding_mode=self.padding_mode)


class Conv1d(_Conv):
    """A convolution of (batch, channels, x)."""

    axes = 1


class Conv2d(_Conv):
    """A convolution of (batch, channels, y, x)."""

    axes = 2


class Conv3d(_Conv):
    """A convolution of (batch, channels, z, y, x)."""

    axes = 3


class _ConvTranspose(Module):
    axes: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: v.Dims,
        stride: v.Dims = 1,
        padding: v.Dims = 0,
        output_padding: v.Dims = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: v.Dims = 1,
        **options: Any,
    ) -> None:
        shape = (in_channels, out_channels // groups, *F.per_axis(kernel_size, self.axes))
        self.weight = _uniform(shape, math.prod(shape[1:]), options)
        self.bias = _uniform((out_channels,), math.prod(shape[1:]), options) if bias else None
        self._arguments = stride, padding, output_padding, groups, dilation

    def forward(self, x: Tensor) -> Tensor:
        conv = (F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d)[self.axes - 1]
        return conv(x, self.weight, self.bias, *self._arguments)


class ConvTranspose1d(_ConvTranspose):
    """The adjoint of Conv1d."""

    axes = 1


class ConvTranspose2d(_ConvTranspose):
    """The adjoint of Conv2d."""

    axes = 2


class ConvTranspose3d(_ConvTranspose):
    """The adjoint of Conv3d."""

    axes = 3


class _Norm(Module):
    def __init__(self, shape: v.Dims, eps: float, affine: bool, options: dict[str, Any]) -> None:
        self.eps = eps
        self.weight = Parameter(ones(shape, **options)) if affine else None
        self.bias = Parameter(zeros(shape, **options)) if affine else None


class GroupNorm(_Norm):
    """Standardises each sample's groups of channels."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(num_channels, eps, affine, options)
        self.num_groups = num_groups

    def forward(self, x: Tensor) -> Tensor:
        return F.group_norm(x, self.num_groups, self.weight, self.bias, self.eps)


class LayerNorm(_Norm):
    """Standardises over the last axes."""

    def __init__(
        self,
        normalized_shape: v.Dims,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(normalized_shape, eps, elementwise_affine, options)
        self.normalized_shape = normalized_shape

    def forward(self, x: Tensor) -> Tensor:
        return F.layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)


class BatchNorm(_Norm):
    """Standardises each channel over the batch, the grid and all ranks."""

    running_mean: Tensor
    running_var: Tensor

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.1,
        affine: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(num_features, eps, affine, options)
        self.momentum = momentum
        self.register_buffer("running_mean", zeros(num_features, **options))
        self.register_buffer("running_var", ones(num_features, **options))

    def forward(self, x: Tensor) -> Tensor:
        tensors = self.running_mean, self.running_var, self.weight, self.bias
        return F.batch_norm(x, *tensors, self.training, self.momentum, self.eps)


class Dropout(Module):
    """While training, zeroes each element with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        self.p = p

    def forward(self, x: Tensor) -> Tensor:
        return F.dropout(x, self.p, self.training)


class _Stateless(Module):
    function: Callable[..., Tensor]

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._arguments, self._options = arguments, options

    def forward(self, *inputs: Tensor) -> Tensor:
        return type(self).function(*inputs, *self._arguments, **self._options)


def _stateless(name: str, function: Callable[..., Tensor]) -> type[_Stateless]:
    text = f"{function.__name__}(), with the arguments that it is made with."
    return type(name, (_Stateless,), {"function": function, "__doc__": text})


Identity = _stateless("Identity", Tensor.contiguous)
ReLU = _stateless("ReLU", F.relu)
LeakyReLU = _stateless("LeakyReLU", F.leaky_relu)
GELU = _stateless("GELU", F.gelu)
SiLU = _stateless("SiLU", F.silu)
Softplus = _stateless("Softplus", F.softplus)
Tanh = _stateless("Tanh", F.tanh)
Sigmoid = _stateless("Sigmoid", F.sigmoid)
Softmax = _stateless("Softmax", F.softmax)
AvgPool1d = _stateless("AvgPool1d", F.avg_pool1d)
AvgPool2d = _stateless("AvgPool2d", F.avg_pool2d)
AvgPool3d = _stateless("AvgPool3d", F.avg_pool3d)
MaxPool1d = _stateless("MaxPool1d", F.max_pool1d)
MaxPool2d = _stateless("MaxPool2d", F.max_pool2d)
MaxPool3d = _stateless("MaxPool3d", F.max_pool3d)
Upsample = _stateless("Upsample", F.interpolate)
MSELoss = _stateless("MSELoss", F.mse_loss)
L1Loss = _stateless("L1Loss", F.l1_loss)
BatchNorm1d = BatchNorm2d = BatchNorm3d = BatchNorm
