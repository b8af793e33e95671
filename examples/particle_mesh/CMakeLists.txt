# The simulation is a library, so that the tests and shg-bench run the example's own code.
add_library(pm_simulation STATIC simulation.c spectra.c)
target_include_directories(pm_simulation PUBLIC ${PROJECT_SOURCE_DIR}/examples
                                                ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(pm_simulation PUBLIC MPI::MPI_C m)

add_executable(example_particle_mesh main.c)
target_link_libraries(example_particle_mesh PRIVATE pm_simulation shg_cli shg_plot)
set_target_properties(example_particle_mesh PROPERTIES OUTPUT_NAME particle-mesh
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
