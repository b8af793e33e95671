# The peer of the FFT workloads, where FFTW's MPI library is installed.
find_library(SHG_FFTWF_MPI fftw3f_mpi HINTS ${FFTW_LIBRARY_DIRS})
find_path(SHG_FFTW_MPI_INCLUDE fftw3-mpi.h HINTS ${FFTW_INCLUDE_DIRS})
if(SHG_FFTWF_MPI AND SHG_FFTW_MPI_INCLUDE)
  add_executable(fftw-mpi-peer fftw_mpi.c)
  target_include_directories(fftw-mpi-peer SYSTEM PRIVATE ${SHG_FFTW_MPI_INCLUDE})
  target_link_libraries(fftw-mpi-peer PRIVATE shg_cli ${SHG_FFTWF_MPI} PkgConfig::FFTW)
endif()
