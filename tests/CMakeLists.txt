# Each mpi/test_*.c runs on 1 to 4 ranks, and each local/test_*.c once for each instruction set.
# Each *.cmake here adds tests of another kind.
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(shg_test_support STATIC ${support_sources})
target_include_directories(shg_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(shg_test_support PUBLIC shardgrad_static shg_internal PkgConfig::CMOCKA)

file(GLOB test_sources CONFIGURE_DEPENDS mpi/test_*.c local/test_*.c)
foreach(source IN LISTS test_sources)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE shg_test_support)
  if(source MATCHES "/mpi/test_[^/]*$")
    shg_add_test(${name} RANKS 1 2 3 4 COMMAND $<TARGET_FILE:${name}>)
  else()
    foreach(isa baseline avx2 avx512)
      shg_add_test(${name}.${isa} ENVIRONMENT SHG_ISA=${isa} COMMAND $<TARGET_FILE:${name}>)
    endforeach()
  endif()
endforeach()

file(GLOB test_lists CONFIGURE_DEPENDS *.cmake)
foreach(list IN LISTS test_lists)
  include(${list})
endforeach()
