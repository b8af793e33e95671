# The library. A new source file under src is picked up without an edit here.
find_package(MPI REQUIRED COMPONENTS C)
find_package(OpenMP REQUIRED COMPONENTS C)
find_package(PkgConfig REQUIRED)

# What the library's own sources, and tests of its insides, are compiled and linked with.
add_library(shg_internal INTERFACE)
target_include_directories(shg_internal INTERFACE ${PROJECT_SOURCE_DIR}/include
                                                  ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(shg_internal INTERFACE MPI::MPI_C OpenMP::OpenMP_C m)

file(GLOB_RECURSE shg_sources CONFIGURE_DEPENDS src/*.c)
file(GLOB_RECURSE shg_tuned_sources CONFIGURE_DEPENDS src/*.tuned.c)
file(GLOB_RECURSE shg_real_sources CONFIGURE_DEPENDS src/*.real.c)
list(REMOVE_ITEM shg_sources ${shg_tuned_sources} ${shg_real_sources})
set(shg_object_libraries shg_objects)

# Each file in cmake/deps finds one dependency and adds it to shg_internal. It may also edit
# shg_sources and shg_object_libraries.
file(GLOB shg_dependency_files CONFIGURE_DEPENDS cmake/deps/*.cmake)
foreach(file IN LISTS shg_dependency_files)
  include(${file})
endforeach()

add_library(shg_objects OBJECT ${shg_sources})
target_link_libraries(shg_objects PRIVATE shg_internal)

set(shg_flags_avx2 -DSHG_BUILD_AVX2 -mavx2 -mfma -mtune=haswell)
set(shg_flags_avx512 -DSHG_BUILD_AVX512 -mavx512f -mavx512dq -mavx512vl -mavx512bw -mfma
                     -mtune=skylake-avx512 -mprefer-vector-width=512)
set(SHG_ONLY_ISA "" CACHE STRING
    "Build the kernels for one instruction set, which is quicker: baseline, avx2 or avx512")
if(SHG_ONLY_ISA)
  set(shg_isas ${SHG_ONLY_ISA})
  target_compile_definitions(shg_internal INTERFACE SHG_ONLY_ISA=_${SHG_ONLY_ISA})
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(shg_isas baseline avx2 avx512)
else()
  set(shg_isas baseline)
endif()

# Builds each *.tuned.c for every instruction set, and each *.real.c for every precision as well, as
# src/kernels/cpu/real.h describes. The names of the object libraries are appended to `list`.
function(shg_add_tuned list prefix tuned_sources real_sources)
  foreach(isa IN LISTS shg_isas)
    add_library(${prefix}_${isa} OBJECT ${tuned_sources} ${real_sources})
    add_library(${prefix}_${isa}_f64 OBJECT ${real_sources})
    target_compile_definitions(${prefix}_${isa}_f64 PRIVATE SHG_BUILD_F64)
    foreach(target ${prefix}_${isa} ${prefix}_${isa}_f64)
      target_link_libraries(${target} PRIVATE shg_internal)
      target_compile_options(${target} PRIVATE -ffp-contract=fast -fno-math-errno
                                               -fno-trapping-math ${shg_flags_${isa}})
      list(APPEND ${list} ${target})
    endforeach()
  endforeach()
  set(${list} ${${list}} PARENT_SCOPE)
endfunction()
shg_add_tuned(shg_object_libraries shg "${shg_tuned_sources}" "${shg_real_sources}")

list(TRANSFORM shg_object_libraries REPLACE "(.+)" "$<TARGET_OBJECTS:\\1>"
     OUTPUT_VARIABLE shg_objects)
add_library(shardgrad SHARED ${shg_objects})
add_library(shardgrad_static STATIC ${shg_objects})
foreach(target shardgrad shardgrad_static)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${target} PUBLIC MPI::MPI_C m PRIVATE $<BUILD_INTERFACE:shg_internal>)
  # Without these, mpi.h gives a C++ program bindings that need a library of their own.
  target_compile_definitions(${target} INTERFACE
                             "$<$<COMPILE_LANGUAGE:CXX>:OMPI_SKIP_MPICXX;MPICH_SKIP_MPICXX>")
  set_target_properties(${target} PROPERTIES OUTPUT_NAME shardgrad LINKER_LANGUAGE C)
  add_library(shardgrad::${target} ALIAS ${target})
endforeach()

set(shg_exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
# It is never unloaded, since it may have left a handler to end MPI when the program exits.
target_link_options(shardgrad PRIVATE LINKER:--version-script=${shg_exports} LINKER:-z,nodelete)
set_target_properties(shardgrad PROPERTIES VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${shg_exports}
                      INSTALL_RPATH_USE_LINK_PATH ON)
