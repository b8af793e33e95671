# The CUDA back end. The runtime is linked statically, and cuBLAS, cuFFT, cuDNN and NCCL are loaded
# when first used, so the library starts on hosts that have none of them.
set(SHG_CUDA AUTO CACHE STRING "Build the CUDA back end: AUTO, ON or OFF")
set_property(CACHE SHG_CUDA PROPERTY STRINGS AUTO ON OFF)
set(SHG_CUDA_ARCHITECTURES "80-real;90" CACHE STRING
    "GPUs to compile for, as in CMAKE_CUDA_ARCHITECTURES; 90 alone gives sm_90 code and PTX")
set(SHG_WITH_CUDA OFF)

if(SHG_CUDA)
  include(CheckLanguage)
  if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
    find_program(CMAKE_CUDA_COMPILER nvcc PATHS /usr/local/cuda/bin)
  else()
    check_language(CUDA)
  endif()
  if(CMAKE_CUDA_COMPILER)
    set(CMAKE_CUDA_ARCHITECTURES ${SHG_CUDA_ARCHITECTURES})
    execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE shg_nvcc_version)
  endif()
  if(shg_nvcc_version MATCHES "release (1[2-9]|[2-9][0-9])\\.")
    set(SHG_WITH_CUDA ON)
  elseif(NOT SHG_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR "SHG_CUDA is ON, but nvcc 12 or later was not found; set CUDACXX to it")
  endif()
endif()
message(STATUS "CUDA back end: ${SHG_WITH_CUDA}")

if(SHG_WITH_CUDA)
  set(CMAKE_CUDA_RUNTIME_LIBRARY None)
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)
  file(GLOB_RECURSE shg_cuda_sources CONFIGURE_DEPENDS src/*.cu)
  add_library(shg_cuda OBJECT ${shg_cuda_sources})
  target_include_directories(shg_cuda PRIVATE include src)
  target_compile_definitions(shg_cuda PRIVATE SHG_WITH_CUDA
                             SHG_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")
  # No part of the C++ library is used, so C programs link without it.
  target_compile_options(shg_cuda PRIVATE --extended-lambda
                         -Xcompiler=-Wall,-Wextra,-fno-exceptions,-fno-threadsafe-statics
                         $<$<BOOL:${SHG_WERROR}>:-Werror=all-warnings>)
  set_target_properties(shg_cuda PROPERTIES CUDA_STANDARD 17 CUDA_VISIBILITY_PRESET hidden)
  list(APPEND shg_object_libraries shg_cuda)
  target_compile_definitions(shg_internal INTERFACE SHG_WITH_CUDA)
  get_target_property(shg_cudart CUDA::cudart_static IMPORTED_LOCATION)
  target_link_libraries(shg_internal INTERFACE ${shg_cudart} ${CMAKE_DL_LIBS} pthread rt)
endif()
