file(GLOB sources CONFIGURE_DEPENDS *.c)
shg_add_command(shg-fno ${sources})
target_link_libraries(shg-fno PRIVATE shg_plot PkgConfig::FFTW OpenMP::OpenMP_C)
