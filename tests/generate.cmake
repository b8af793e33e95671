if(TARGET shg-fno)
  add_executable(test_navier_stokes trainer/test_navier_stokes.c
                 ${PROJECT_SOURCE_DIR}/tools/trainer/navier_stokes.c)
  target_include_directories(test_navier_stokes PRIVATE ${PROJECT_SOURCE_DIR}/tools)
  target_link_libraries(test_navier_stokes PRIVATE shg_test_support)
  shg_add_test(test_navier_stokes COMMAND $<TARGET_FILE:test_navier_stokes>)
endif()
