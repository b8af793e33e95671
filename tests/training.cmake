# Stored files, the commands that train, and the examples that train.
foreach(target test_checkpoint test_model)
  target_compile_definitions(${target} PRIVATE
                             SHG_STORED_FILES="${CMAKE_CURRENT_SOURCE_DIR}/stored")
endforeach()

if(TARGET shg-fno)
  set(trainer ${PROJECT_SOURCE_DIR}/tools/trainer)
  add_executable(ghosted_solver trainer/ghosted_solver.c)
  add_executable(test_darcy trainer/test_darcy.c ${trainer}/darcy.c)
  add_executable(make_trainer_data trainer/make_data.c)
  foreach(target ghosted_solver test_darcy make_trainer_data)
    target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/tools)
    target_link_libraries(${target} PRIVATE shg_test_support)
  endforeach()
  shg_add_test(test_darcy COMMAND $<TARGET_FILE:test_darcy>)

  foreach(scenario generate learns meshes traffic shapes frames resume signals ownership
                   bad_input warnings stored)
    shg_add_test(shg-fno.${scenario}
                 ENVIRONMENT TRAINER=$<TARGET_FILE:shg-fno> MAKE_DATA=$<TARGET_FILE:make_trainer_data>
                             MPIEXEC=${MPIEXEC_EXECUTABLE} OMP_NUM_THREADS=1
                 COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/trainer/scenarios.sh ${scenario})
  endforeach()
  foreach(scenario networks resume fields formats sea sphere statics best bad_input)
    shg_add_test(shardgrad.${scenario}
                 ENVIRONMENT TRAINER=$<TARGET_FILE:shardgrad_command>
                             MAKE_DATA=$<TARGET_FILE:make_trainer_data>
                             SOLVER=$<TARGET_FILE:ghosted_solver> MPIEXEC=${MPIEXEC_EXECUTABLE}
                             OMP_NUM_THREADS=1
                 COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/trainer/shardgrad.sh ${scenario})
  endforeach()

  shg_add_test(example.train_fno RANKS 2 COMMAND $<TARGET_FILE:example_train_fno>)
  shg_add_test(example.own_model RANKS 3 COMMAND $<TARGET_FILE:example_own_model>)
  set_tests_properties(example.train_fno.np2 PROPERTIES
                       PASS_REGULAR_EXPRESSION "step 150: error 0\\.0")
  set_tests_properties(example.own_model.np3 PROPERTIES
                       PASS_REGULAR_EXPRESSION "step 300: error 0\\.00")
endif()
