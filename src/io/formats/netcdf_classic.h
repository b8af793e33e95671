/* The header of netCDF's classic formats: CDF-1, CDF-2 and CDF-5. */
#ifndef SHG_IO_FORMATS_NETCDF_CLASSIC_H
#define SHG_IO_FORMATS_NETCDF_CLASSIC_H

#include "io/reader.h"

/* Fails unless the file holds all the values that its header promises. */
bool shg_netcdf_check_length(shg_reader *reader);

#endif
