# Tests that need their own linking, rank count or verdict.
option(SHG_HUGE_TESTS "Also test a tensor of more than 2^31 elements" OFF)

foreach(name allocation_failures long_runs huge_tensor dying_rank guest growth)
  add_executable(${name} reliability/${name}.c)
  target_link_libraries(${name} PRIVATE shg_test_support)
endforeach()
target_sources(allocation_failures PRIVATE property/graph.c property/chain.c property/links.c)
foreach(function malloc calloc realloc posix_memalign free shg_device_allocate)
  target_link_options(allocation_failures PRIVATE LINKER:--wrap=${function})
endforeach()

shg_add_test(allocation_failures RANKS 3 COMMAND $<TARGET_FILE:allocation_failures>)
shg_add_test(long_runs RANKS 2 COMMAND $<TARGET_FILE:long_runs>)
if(SHG_HUGE_TESTS)
  shg_add_test(huge_tensor RANKS 2 COMMAND $<TARGET_FILE:huge_tensor>)
endif()

foreach(way late_close no_close planner)
  shg_add_test(guest.${way} RANKS 2 COMMAND $<TARGET_FILE:guest> ${way})
endforeach()

# These copies count their basic blocks, and are linked in place of the library's.
set(counted base/cache.c base/table.c device/pool.c dist/exchange/exchange.c dist/exchange/index_map.c
    dist/partition.c dist/exchange/plan.c tensor/context.c tensor/handle.c tensor/layout.c autograd/bucket.c
    autograd/gradients.c autograd/node.c autograd/pass.c fusion/recipe.c fusion/schedule.c
    ops/custom/custom.c nn/optim.c)
list(TRANSFORM counted PREPEND ${PROJECT_SOURCE_DIR}/src/)
add_library(shg_counted OBJECT ${counted})
target_compile_options(shg_counted PRIVATE -O1 -fsanitize-coverage=trace-pc)
target_link_libraries(shg_counted PRIVATE shg_internal)
target_link_libraries(growth PRIVATE shg_counted)
shg_add_test(growth RANKS 2 COMMAND $<TARGET_FILE:growth>)

# The job passes by ending: a hang runs into the time limit.
foreach(way kill exit reopened closed)
  shg_add_test(dying_rank.${way} RANKS 2 COMMAND $<TARGET_FILE:dying_rank> ${way})
  set_tests_properties(dying_rank.${way}.np2 PROPERTIES PASS_REGULAR_EXPRESSION dying TIMEOUT 60)
endforeach()

# It is skipped where network namespaces cannot be made.
if(TARGET shg-fno AND MPI_C_LIBRARIES MATCHES openmpi)
  shg_add_test(two_hosts COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/reliability/two_hosts.sh
               $<TARGET_FILE:shg-fno> ${PROJECT_SOURCE_DIR}/scripts/two-hosts ${MPIEXEC_EXECUTABLE})
  set_tests_properties(two_hosts PROPERTIES SKIP_RETURN_CODE 77)
endif()
