# The CUDA back end's own source, compiled as C++ and run on an emulated GPU. This checks its
# indexing, barriers, launch sizes and descriptors wherever the toolkit is, with no GPU.
if(NOT SHG_WITH_CUDA OR NOT TARGET conformance_on_device)
  return()
endif()
enable_language(CXX)

file(GLOB_RECURSE cuda_files CONFIGURE_DEPENDS ../src/*.cu ../src/*.cuh)
list(FILTER cuda_files EXCLUDE REGEX "/libraries\\.cu$")
file(GLOB emulated_sources CONFIGURE_DEPENDS device/emulator/*.cpp)
set(emulator ${CMAKE_CURRENT_SOURCE_DIR}/device/emulator)
set(translated ${CMAKE_CURRENT_BINARY_DIR}/translated)
foreach(from IN LISTS cuda_files)
  file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR}/src ${from})
  string(REGEX REPLACE "\\.cu$" ".cpp" to ${translated}/${name})
  add_custom_command(OUTPUT ${to} DEPENDS ${from} ${emulator}/translate.cmake VERBATIM
                     COMMAND ${CMAKE_COMMAND} -DFROM=${from} -DTO=${to} -P ${emulator}/translate.cmake)
  list(APPEND emulated_sources ${to})
endforeach()

set(host_objects ${shg_objects})
list(FILTER host_objects EXCLUDE REGEX ":shg_cuda>")
add_library(shg_emulated STATIC ${emulated_sources} ${host_objects} ${support_sources})
target_include_directories(shg_emulated PRIVATE ${translated} ${emulator}
                           PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/tools)
target_include_directories(shg_emulated SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_compile_options(shg_emulated PRIVATE -O1 $<$<COMPILE_LANGUAGE:CXX>:-fno-strict-aliasing>)
target_precompile_headers(shg_emulated PRIVATE $<$<COMPILE_LANGUAGE:CXX>:${emulator}/language.h>)
target_compile_definitions(shg_emulated PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX
                           $<TARGET_PROPERTY:shg_test_support,COMPILE_DEFINITIONS>)
# A fortified _longjmp refuses to change stacks.
set_source_files_properties(${emulator}/threads.cpp PROPERTIES COMPILE_OPTIONS -U_FORTIFY_SOURCE
                            SKIP_PRECOMPILE_HEADERS ON)
target_compile_features(shg_emulated PRIVATE cxx_std_17)
target_link_libraries(shg_emulated PUBLIC shg_internal PkgConfig::CMOCKA PkgConfig::JANSSON)

function(shg_add_emulated name)
  add_executable(${name}_emulated ${ARGN})
  target_link_libraries(${name}_emulated PRIVATE shg_emulated)
endfunction()

# shg_emulate(PROGRAM VARIANT RANKS [VARIABLE=value...] [ARGS ...]) adds PROGRAM.VARIANT.npRANKS.
function(shg_emulate name variant ranks)
  cmake_parse_arguments(PARSE_ARGV 3 arg "" "" ARGS)
  shg_add_test(${name}.${variant} RANKS ${ranks} COMMAND $<TARGET_FILE:${name}_emulated> ${arg_ARGS}
               ENVIRONMENT SHG_TEST_DEVICE=cuda ${arg_UNPARSED_ARGUMENTS})
endfunction()

foreach(test local/test_basic_kernels local/test_fno_devices local/test_cic_kernel
             mpi/test_elementwise mpi/test_reductions
             mpi/test_replay mpi/test_optim mpi/test_attention mpi/test_harmonics mpi/test_fusion
             device/test_libraries)
  get_filename_component(name ${test} NAME)
  shg_add_emulated(${name} ${test}.c)
  shg_emulate(${name} emulated 1)
endforeach()
shg_emulate(test_libraries emulated 2)
shg_emulate(test_replay emulated 2)
shg_emulate(test_fno_devices emulated-tuned 1 SHG_CUDA_TUNED=1 SHG_POOL=0)

shg_add_emulated(test_collectives mpi/test_collectives.c)
shg_emulate(test_collectives emulated 3)
shg_add_emulated(test_graphs property/test_graphs.c property/graph.c property/chain.c property/links.c)
shg_emulate(test_graphs emulated 1 ARGS 0 12)
# `test_spectral_kernels TRIALS` runs more or fewer shapes.
shg_add_emulated(test_spectral_kernels local/test_spectral_kernels.c)
shg_emulate(test_spectral_kernels emulated 1 SHG_POOL=0 ARGS 8)
shg_emulate(test_spectral_kernels emulated-tuned 1 SHG_POOL=0 SHG_CUDA_TUNED=1
            SHG_EMULATED_PROCESSORS=132 ARGS 8)

# The rest of the suite, which is too slow for ctest: SHG_TEST_DEVICE=cuda device_tests_emulated NAME
shg_add_emulated(device_tests EXCLUDE_FROM_ALL $<TARGET_OBJECTS:device_test_objects>)

file(GLOB cli_sources CONFIGURE_DEPENDS ../tools/common/*.c)
shg_add_emulated(conformance ${runner_sources} ${cli_sources} device/open_on_test_device.c)
target_compile_definitions(conformance_emulated PRIVATE CLI_VERSION="${PROJECT_VERSION}")
target_link_options(conformance_emulated PRIVATE LINKER:--wrap=shg_open)
foreach(file IN LISTS case_files)
  get_filename_component(family ${file} NAME_WE)
  if(family STREQUAL convolution)
    # The plain kernel has a block of threads for each weight, so a sample of the cases must do.
    set(sample ${CMAKE_CURRENT_BINARY_DIR}/sample.jsonl)
    execute_process(COMMAND awk "NR % 3 == 1 && length < 2500" ${file} OUTPUT_FILE ${sample})
    set(file ${sample})
    shg_emulate(conformance ${family}.emulated-plain 1 SHG_CUDNN=0 ARGS ${file})
  elseif(family MATCHES "basic|everyday|layers")
    shg_emulate(conformance ${family}.emulated-fused 1 SHG_FUSE=all ARGS ${file})
  endif()
  shg_emulate(conformance ${family}.emulated 1 SHG_POOL=0 SHG_EMULATED_PROCESSORS=132 ARGS ${file})
endforeach()
