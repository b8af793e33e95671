# The CUDA back end's own source, compiled as C++ and run on an emulated GPU. This checks its
# indexing, barriers, launch sizes and descriptors wherever the toolkit is, with no GPU.
if(NOT SHG_WITH_CUDA OR NOT TARGET conformance_on_device)
  return()
endif()
enable_language(CXX)

file(GLOB_RECURSE cuda_files CONFIGURE_DEPENDS ../src/*.cu ../src/*.cuh)
list(FILTER cuda_files EXCLUDE REGEX "/(libraries|cudnn)\\.cu$")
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
target_compile_options(shg_emulated PRIVATE -O1
                       "$<$<COMPILE_LANGUAGE:CXX>:-fno-strict-aliasing;-include;language.h>")
target_compile_definitions(shg_emulated PRIVATE
                           $<TARGET_PROPERTY:shg_test_support,COMPILE_DEFINITIONS>)
# A fortified _longjmp refuses to change stacks.
set_source_files_properties(${emulator}/threads.cpp PROPERTIES COMPILE_OPTIONS -U_FORTIFY_SOURCE)
target_compile_features(shg_emulated PRIVATE cxx_std_17)
target_link_libraries(shg_emulated PUBLIC shg_internal PkgConfig::CMOCKA PkgConfig::JANSSON)

function(shg_add_emulated name)
  add_executable(${name}_emulated ${ARGN})
  target_link_libraries(${name}_emulated PRIVATE shg_emulated)
endfunction()

set(on_gpu SHG_TEST_DEVICE=cuda)
foreach(test local/test_basic_kernels mpi/test_elementwise mpi/test_reductions local/test_fno_devices mpi/test_replay mpi/test_optim
             mpi/test_attention mpi/test_harmonics)
  get_filename_component(name ${test} NAME)
  shg_add_emulated(${name} ${test}.c)
  shg_add_test(${name}.emulated RANKS 1 ENVIRONMENT ${on_gpu} COMMAND $<TARGET_FILE:${name}_emulated>)
endforeach()
shg_add_test(test_fno_devices.emulated-tuned ENVIRONMENT ${on_gpu} SHG_CUDA_TUNED=1
             COMMAND $<TARGET_FILE:test_fno_devices_emulated>)

file(GLOB cli_sources CONFIGURE_DEPENDS ../tools/common/*.c)
shg_add_emulated(conformance ${runner_sources} ${cli_sources} device/open_on_test_device.c)
target_compile_definitions(conformance_emulated PRIVATE CLI_VERSION="${PROJECT_VERSION}")
target_link_options(conformance_emulated PRIVATE LINKER:--wrap=shg_open)
foreach(file IN LISTS case_files)
  get_filename_component(family ${file} NAME_WE)
  if(family STREQUAL convolution)
    # Its plain kernel has a block of threads for each weight, so a sample of the cases must do.
    execute_process(COMMAND awk "NR % 3 == 1 && length < 2500" ${file} OUTPUT_FILE ${CMAKE_CURRENT_BINARY_DIR}/sample.jsonl)
    set(file ${CMAKE_CURRENT_BINARY_DIR}/sample.jsonl)
  endif()
  shg_add_test(conformance.${family}.emulated RANKS 1 ENVIRONMENT ${on_gpu}
               COMMAND $<TARGET_FILE:conformance_emulated> ${file})
endforeach()
