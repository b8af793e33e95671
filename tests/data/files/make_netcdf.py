"""Writes the netCDF files in this folder. It needs NumPy and netCDF4.

Unless noted, an array holds 0, 1, 2, ... in row-major order.
"""

from pathlib import Path
from typing import Any

import netCDF4
import numpy as np

HERE = Path(__file__).parent
FORMATS = {
    "cdf1.nc": "NETCDF3_CLASSIC",
    "cdf2.nc": "NETCDF3_64BIT_OFFSET",
    "cdf5.nc": "NETCDF3_64BIT_DATA",
    "classic4.nc": "NETCDF4_CLASSIC",
    "netcdf4.nc": "NETCDF4",
}
GRID = {"time": None, "lat": 4, "lon": 5}


def put(file: Any, name: str, kind: str, axes: str, values: Any, **attributes: Any) -> None:
    """Stores `values` as they are, whatever the attributes say."""
    fill = attributes.pop("_FillValue", None)
    variable = file.createVariable(name, kind, axes.split(), fill_value=fill)
    variable.setncatts(attributes)
    variable.set_auto_maskandscale(False)
    variable[: len(values)] = values


def create(name: str, form: Any) -> Any:
    file = netCDF4.Dataset(HERE / name, "w", format=form)
    for dimension, size in GRID.items():
        file.createDimension(dimension, size)
    return file


def main() -> None:
    counting = np.arange(60).reshape(3, 4, 5)
    for name, form in FORMATS.items():
        with create(name, form) as file:
            packing = {"scale_factor": 0.002, "add_offset": 280.0, "_FillValue": -32767}
            put(file, "sst", "i2", "time", [8039, -32767, 0], units="K", **packing)
            put(file, "u", "f4", "time lat lon", counting)
            put(file, "land", "f4", "lat", [1, 1e20, 3, 4], missing_value=np.float32(1e20))
            put(file, "bytes", "i1", "lat", [-128, -1, 0, 1], _Unsigned="true")
            put(file, "unfinished", "f8", "lon", [1, 2])
            if form == "NETCDF4":
                put(file.createGroup("deep"), "n", "u8", "time lat lon", counting)
    with create("lone.nc", "NETCDF4") as file:
        put(file, "lat", "f4", "lat", range(4))
        put(file, "area", "f4", "lat lon", counting[0])
        put(file, "u", "f4", "time lat lon", counting, coordinates="area")
    with create("bare.nc", "NETCDF4") as file:
        put(file, "u", "f4", "time lat lon", counting)


if __name__ == "__main__":
    main()
