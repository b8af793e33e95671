# FFTW in both precisions. Its threads libraries hold the lock on its planner.
pkg_check_modules(FFTW REQUIRED IMPORTED_TARGET fftw3>=3.3.9 fftw3f>=3.3.9)
find_library(SHG_FFTW_THREADS fftw3_threads HINTS ${FFTW_LIBRARY_DIRS} REQUIRED)
find_library(SHG_FFTWF_THREADS fftw3f_threads HINTS ${FFTW_LIBRARY_DIRS} REQUIRED)
target_link_libraries(shg_internal INTERFACE ${SHG_FFTW_THREADS} ${SHG_FFTWF_THREADS}
                                             PkgConfig::FFTW)
