# The Fortran module, its example and its tests. Without what it needs, it is left out.
include(CheckLanguage)
if(NOT CMAKE_CROSSCOMPILING)
  check_language(Fortran)
endif()
if(CMAKE_Fortran_COMPILER)
  enable_language(Fortran)
  find_package(MPI QUIET COMPONENTS Fortran)
  find_package(Python 3.10 QUIET COMPONENTS Interpreter)
endif()
if(NOT MPI_Fortran_HAVE_F08_MODULE OR NOT Python_FOUND
   OR (CMAKE_Fortran_COMPILER_ID STREQUAL GNU AND CMAKE_Fortran_COMPILER_VERSION VERSION_LESS 12))
  message(STATUS "Fortran module: OFF. It needs a Fortran 2018 compiler (gfortran 12), MPI's "
                 "mpi_f08 module and Python 3.10")
  return()
endif()
message(STATUS "Fortran module: ON")

set(CMAKE_Fortran_PREPROCESS OFF)
if(CMAKE_Fortran_COMPILER_ID STREQUAL GNU)
  add_compile_options(
    "$<$<COMPILE_LANGUAGE:Fortran>:-std=f2018;-Wall;-Wextra;$<$<BOOL:${SHG_WERROR}>:-Werror>>")
endif()

set(source ${CMAKE_CURRENT_BINARY_DIR}/shardgrad.f90)
set(modules ${CMAKE_CURRENT_BINARY_DIR}/modules)
file(GLOB inputs CONFIGURE_DEPENDS *.py src/*.f90.in ${PROJECT_SOURCE_DIR}/include/shardgrad/*.h)
add_custom_command(OUTPUT ${source}
                   COMMAND Python::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/generate_fortran.py ${source}
                   DEPENDS ${inputs} ${PROJECT_SOURCE_DIR}/scripts/headers.py)

add_library(shardgrad_fortran SHARED ${source})
add_library(shardgrad::fortran ALIAS shardgrad_fortran)
target_link_libraries(shardgrad_fortran PUBLIC shardgrad::shardgrad MPI::MPI_Fortran)
target_include_directories(shardgrad_fortran INTERFACE $<BUILD_INTERFACE:${modules}>)
# It only passes arguments on, so more optimisation would buy nothing but a longer build.
target_compile_options(shardgrad_fortran PRIVATE -O1)
set_target_properties(shardgrad_fortran PROPERTIES EXPORT_NAME fortran
                      Fortran_MODULE_DIRECTORY ${modules} VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
                      INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH ON)

if(SHG_INSTALL)
  set(to_modules ${CMAKE_INSTALL_INCLUDEDIR}/shardgrad/fortran)
  install(TARGETS shardgrad_fortran EXPORT shardgradFortranTargets INCLUDES DESTINATION ${to_modules})
  install(EXPORT shardgradFortranTargets NAMESPACE shardgrad::
          DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/shardgrad)
  install(FILES ${modules}/shardgrad.mod DESTINATION ${to_modules})
  install(FILES ${source} DESTINATION ${CMAKE_INSTALL_DATADIR}/shardgrad)

  set(pc_folder ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
  file(RELATIVE_PATH pc_to_modules ${pc_folder} ${CMAKE_INSTALL_FULL_INCLUDEDIR}/shardgrad/fortran)
  file(RELATIVE_PATH pc_to_source ${pc_folder} ${CMAKE_INSTALL_FULL_DATADIR}/shardgrad)
  configure_file(shardgrad-fortran.pc.in shardgrad-fortran.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/shardgrad-fortran.pc
          DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endif()

function(shg_add_fortran_program name folder)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE shardgrad::fortran)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder}
                        Fortran_MODULE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${name}_modules)
endfunction()

if(SHG_BUILD_TOOLS)
  shg_add_fortran_program(example_closure examples ${PROJECT_SOURCE_DIR}/examples/closure.f90)
  set_target_properties(example_closure PROPERTIES OUTPUT_NAME closure)
endif()

if(SHG_BUILD_TESTS)
  shg_add_test(fortran.complete COMMAND ${Python_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/generate_fortran.py --check)
  foreach(name ops model)
    shg_add_fortran_program(test_fortran_${name} tests tests/checks.f90 tests/test_${name}.f90)
    shg_add_test(fortran.${name} RANKS 1 2 3 4 COMMAND $<TARGET_FILE:test_fortran_${name}>)
  endforeach()
  set(scenario bash ${CMAKE_CURRENT_SOURCE_DIR}/tests/scenarios.sh ${MPIEXEC_EXECUTABLE})
  shg_add_fortran_program(test_fortran_steps tests tests/checks.f90 tests/steps.f90)
  shg_add_test(fortran.stops COMMAND ${scenario} stops $<TARGET_FILE:test_fortran_steps>)
  if(SHG_BUILD_TOOLS)
    shg_add_test(fortran.command COMMAND ${scenario} command $<TARGET_FILE:test_fortran_steps>
                 ${PROJECT_BINARY_DIR}/bin/shg-fno)
    set(closure ${scenario} closure $<TARGET_FILE:example_closure>)
    shg_add_test(fortran.closure.np2 COMMAND ${closure} 2)
    shg_add_test(fortran.closure.np4-and-np3 COMMAND ${closure} 4 3)
  endif()
endif()
