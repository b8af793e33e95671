# The flags that all commands share, shg-bench and shg-conformance.
if(TARGET shg-bench)
  add_executable(compare_dump commands/compare_dump.c)
  target_link_libraries(compare_dump PRIVATE shg_test_support)
  foreach(scenario flags figures dumps wrong_cases bad_files)
    shg_add_test(commands.${scenario}
                 ENVIRONMENT BIN=$<TARGET_FILE_DIR:shg-bench> MPIEXEC=${MPIEXEC_EXECUTABLE}
                             COMPARE_DUMP=$<TARGET_FILE:compare_dump>
                 COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/commands/scenarios.sh ${scenario})
  endforeach()
endif()
