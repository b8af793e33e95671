target_compile_definitions(shg_test_support PUBLIC TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")

# These count the library's calls.
target_link_options(test_saving PRIVATE LINKER:--wrap=pwrite)
foreach(function calloc strcmp shg_compare_names)
  target_link_options(test_many_params PRIVATE LINKER:--wrap=${function})
endforeach()

# Each fuzz target runs once on every input that is kept for it.
foreach(name file source lzf)
  add_executable(replay_${name} fuzz/fuzz_${name}.c fuzz/replay.c)
  target_link_libraries(replay_${name} PRIVATE shg_test_support)
  file(GLOB inputs CONFIGURE_DEPENDS fuzz/inputs/${name}/*)
  shg_add_test(fuzz.${name} COMMAND $<TARGET_FILE:replay_${name}> ${inputs})
endforeach()

if(TARGET shg-convert)
  shg_add_test(convert COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/convert.sh $<TARGET_FILE:shg-convert>
                               ${CMAKE_CURRENT_SOURCE_DIR}/data/files)
  shg_add_test(example.in_situ RANKS 1 4 COMMAND $<TARGET_FILE:example_in_situ>)
  foreach(ranks 1 3)
    shg_add_test(neuraloperator.np${ranks}
                 COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/neuraloperator.sh
                         ${CMAKE_CURRENT_SOURCE_DIR}/data/neuraloperator ${MPIEXEC_EXECUTABLE}
                         ${MPIEXEC_NUMPROC_FLAG} ${ranks} $<TARGET_FILE:shg-fno>)
  endforeach()
endif()
