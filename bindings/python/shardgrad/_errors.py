"""The exceptions that the engine's failures become."""

from . import _abi as abi


class Error(RuntimeError):
    """A failure of the engine. Every rank raises it from the same call, and may then go on."""


class ArgumentError(Error, ValueError):
    """A shape, type, axis, index or option that the call cannot take."""


class UsageError(Error):
    """A call out of place, such as a second backward pass; or ranks that make different calls."""


class OutOfMemoryError(Error, MemoryError):
    """Some rank could not allocate."""


class FileError(Error, OSError):
    """A file cannot be read or written."""


class DeviceError(Error):
    """There is no such device, or the library was built without it."""


class NaNError(Error, FloatingPointError):
    """An op gave a NaN while check_nan was set."""


class GradcheckError(Error):
    """gradcheck() found a wrong value or gradient."""


BY_STATUS: dict[int, type[Error]] = {
    abi.SHG_ERR_ARGUMENT: ArgumentError,
    abi.SHG_ERR_USAGE: UsageError,
    abi.SHG_ERR_MEMORY: OutOfMemoryError,
    abi.SHG_ERR_FILE: FileError,
    abi.SHG_ERR_DEVICE: DeviceError,
    abi.SHG_ERR_NAN: NaNError,
    abi.SHG_ERR_CHECK: GradcheckError,
}
