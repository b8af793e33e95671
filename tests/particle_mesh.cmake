# The particle-mesh example: its simulation, on meshes up to 3 x 2, and the program itself.
if(TARGET pm_simulation)
  add_executable(test_simulation particle_mesh/test_simulation.c)
  target_link_libraries(test_simulation PRIVATE pm_simulation shg_test_support)
  shg_add_test(test_simulation RANKS 1 3 4 6 COMMAND $<TARGET_FILE:test_simulation>)

  # The recovered field must correlate above 0.98 on long scales, and above 0.95 on short ones.
  shg_add_test(example.particle_mesh RANKS 1
               COMMAND $<TARGET_FILE:example_particle_mesh> --out particle-mesh-32)
  set(above_98 "(0\\.98[1-9]|0\\.99[0-9]|1\\.000)")
  set(above_95 "(0\\.95[1-9]|0\\.9[6-9][0-9]|1\\.000)")
  set_tests_properties(example.particle_mesh.np1 PROPERTIES
                       PASS_REGULAR_EXPRESSION "recovered field +${above_98} +${above_95}.*wrote"
                       FAIL_REGULAR_EXPRESSION "particle-mesh: ")
  shg_add_test(example.particle_mesh_pencils RANKS 4
               COMMAND $<TARGET_FILE:example_particle_mesh> --size 9 --iterations 2 --recompute
                       --out particle-mesh-9)
endif()
