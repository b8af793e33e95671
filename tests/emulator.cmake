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

add_library(shg_emulator OBJECT ${emulated_sources})
target_include_directories(shg_emulator PRIVATE ${translated} ${emulator})
target_include_directories(shg_emulator SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_compile_options(shg_emulator PRIVATE -O1 -fno-strict-aliasing)
target_precompile_headers(shg_emulator PRIVATE ${emulator}/language.h)
target_compile_definitions(shg_emulator PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
# A fortified _longjmp refuses to change stacks, and AddressSanitizer cannot follow one that does.
set_source_files_properties(${emulator}/threads.cpp PROPERTIES COMPILE_OPTIONS -U_FORTIFY_SOURCE
                            SKIP_PRECOMPILE_HEADERS ON)
if(SHG_SANITIZE)
  target_compile_options(shg_emulator PRIVATE -fsanitize=address --param=asan-stack=0 -g1)
endif()
target_compile_features(shg_emulator PRIVATE cxx_std_17)
target_link_libraries(shg_emulator PRIVATE shg_internal)

list(TRANSFORM shg_objects REPLACE ":shg_cuda>" ":shg_emulator>" OUTPUT_VARIABLE emulated_objects)
add_library(shg_emulated STATIC ${emulated_objects} ${support_sources})
target_include_directories(shg_emulated PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/tools)
target_compile_options(shg_emulated PRIVATE -O1)
target_compile_definitions(shg_emulated PRIVATE $<TARGET_PROPERTY:shg_test_support,COMPILE_DEFINITIONS>)
target_link_libraries(shg_emulated PUBLIC shg_internal PkgConfig::CMOCKA PkgConfig::JANSSON)
set_target_properties(shg_emulated PROPERTIES LINKER_LANGUAGE CXX)
if(SHG_SANITIZE)
  target_sources(shg_emulated INTERFACE sanitizers/keep_plugins.c)
endif()

# With `on_emulator` in its environment, any program that links the shared library gets this one.
add_library(shardgrad_emulated SHARED ${emulated_objects})
target_link_libraries(shardgrad_emulated PRIVATE shg_internal)
target_link_options(shardgrad_emulated PRIVATE LINKER:--version-script=${shg_exports} LINKER:-z,nodelete)
set_target_properties(shardgrad_emulated PROPERTIES OUTPUT_NAME shardgrad LINKER_LANGUAGE CXX
                      SOVERSION ${PROJECT_VERSION_MAJOR}
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/emulated)
set(on_emulator LD_LIBRARY_PATH=${CMAKE_CURRENT_BINARY_DIR}/emulated SHG_TEST_DEVICE=cuda)
foreach(name ops model)
  if(TARGET test_fortran_${name})
    shg_add_test(fortran.${name}.emulated RANKS 2 ENVIRONMENT ${on_emulator}
                 COMMAND $<TARGET_FILE:test_fortran_${name}>)
  endif()
endforeach()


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

foreach(test local/test_basic_kernels local/test_fno_devices local/test_cic_kernel local/test_vmath
             mpi/test_elementwise mpi/test_reductions mpi/test_custom
             mpi/test_replay mpi/test_optim mpi/test_attention mpi/test_harmonics mpi/test_fusion
             device/test_libraries)
  get_filename_component(name ${test} NAME)
  shg_add_emulated(${name} ${test}.c)
  shg_emulate(${name} emulated 1)
endforeach()
shg_emulate(test_libraries emulated 2)
shg_emulate(test_replay emulated 2)
shg_emulate(test_custom emulated-exact 3 SHG_POOL=0)
shg_emulate(test_fno_devices emulated-tuned 1 SHG_CUDA_TUNED=1 SHG_POOL=0
            SHG_EMULATED_PROCESSORS=132)

# What the fused kernels hold grows with the multiprocessors, so their memory is checked on a large card.
shg_add_emulated(test_fno mpi/test_fno.c)
shg_emulate(test_fno emulated-tuned 1 SHG_CUDA_TUNED=1 SHG_EMULATED_PROCESSORS=132)
shg_add_emulated(test_collectives mpi/test_collectives.c)
shg_emulate(test_collectives emulated 3)
shg_add_emulated(test_graphs property/test_graphs.c property/graph.c property/chain.c property/links.c)
shg_emulate(test_graphs emulated 1 ARGS 0 12)
# `test_spectral_kernels TRIALS` runs more or fewer shapes.
shg_add_emulated(test_spectral_kernels local/test_spectral_kernels.c)
shg_emulate(test_spectral_kernels emulated 1 SHG_POOL=0 ARGS 8)
shg_emulate(test_spectral_kernels emulated-tuned-small 1 SHG_POOL=0 SHG_CUDA_TUNED=1 ARGS 8)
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
