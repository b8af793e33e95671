# The MPI tests and the conformance cases again, on the fake device with staged traffic. The tests
# that cover each kind of traffic also run with the stand-in for NCCL, on a mesh of two axes.
# Where there is a GPU, they all run on it too.
if(SHG_WITH_CUDA)
  execute_process(COMMAND nvidia-smi -L OUTPUT_VARIABLE gpus ERROR_QUIET)
endif()

function(shg_add_device_tests name)
  shg_add_test(${name}.fake RANKS 2 ENVIRONMENT SHG_TEST_DEVICE=fake COMMAND ${ARGN})
  if(gpus MATCHES "GPU 0")
    shg_add_test(${name}.cuda RANKS 2 ENVIRONMENT SHG_TEST_DEVICE=cuda COMMAND ${ARGN})
  endif()
  if(name MATCHES "^test_(collectives|errors|fft|halo|index|replay|tape)$")
    shg_add_test(${name}.fake-linked RANKS 4 ENVIRONMENT SHG_TEST_DEVICE=fake-linked
                 COMMAND ${ARGN})
  endif()
endfunction()

file(GLOB mpi_tests CONFIGURE_DEPENDS mpi/test_*.c)
foreach(source IN LISTS mpi_tests)
  get_filename_component(name ${source} NAME_WE)
  shg_add_device_tests(${name} $<TARGET_FILE:${name}>)
endforeach()

if(TARGET shg-conformance)
  file(GLOB_RECURSE runner_sources CONFIGURE_DEPENDS ../tools/conformance/*.c)
  pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
  add_executable(conformance_on_device device/open_on_test_device.c ${runner_sources}
                 $<TARGET_OBJECTS:shg_cli>)
  target_include_directories(conformance_on_device PRIVATE ${PROJECT_SOURCE_DIR}/tools)
  target_link_libraries(conformance_on_device PRIVATE shg_test_support PkgConfig::JANSSON)
  target_link_options(conformance_on_device PRIVATE LINKER:--wrap=shg_open)
  file(GLOB case_files CONFIGURE_DEPENDS conformance/cases/*.jsonl)
  foreach(file IN LISTS case_files)
    get_filename_component(family ${file} NAME_WE)
    shg_add_device_tests(conformance.${family} $<TARGET_FILE:conformance_on_device> ${file})
  endforeach()
endif()

# An all-to-all needs a larger group.
shg_add_test(test_collectives RANKS 6 COMMAND $<TARGET_FILE:test_collectives>)
shg_add_test(test_collectives.fake RANKS 6 ENVIRONMENT SHG_TEST_DEVICE=fake
             COMMAND $<TARGET_FILE:test_collectives>)

# One rank has no traffic, so it records its steps without NCCL.
shg_add_test(test_replay.fake RANKS 1 ENVIRONMENT SHG_TEST_DEVICE=fake COMMAND $<TARGET_FILE:test_replay>)
