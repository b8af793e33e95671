# The commands and examples. They see only the public API.
#
# Each folder of tools or examples has a CMakeLists.txt, as bench does. Each other file in examples
# is a program.

# shg_add_command(shg-name SOURCES...) adds an installed command, linked with tools/common.
function(shg_add_command name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE shg_cli)
  set_property(GLOBAL APPEND PROPERTY SHG_COMMANDS ${name})
  if(SHG_INSTALL)
    file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
    set_target_properties(${name} PROPERTIES INSTALL_RPATH $ORIGIN/${to_libraries}
                          INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS ${name})
  endif()
endfunction()

file(GLOB shg_tool_lists CONFIGURE_DEPENDS tools/*/CMakeLists.txt examples/*/CMakeLists.txt
     bench/CMakeLists.txt)
foreach(list IN LISTS shg_tool_lists)
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()

file(GLOB shg_examples CONFIGURE_DEPENDS examples/*.c)
foreach(source IN LISTS shg_examples)
  get_filename_component(name ${source} NAME_WE)
  add_executable(example_${name} ${source})
  target_link_libraries(example_${name} PRIVATE shardgrad::shardgrad shg_plot)
  set_target_properties(example_${name} PROPERTIES OUTPUT_NAME ${name}
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
endforeach()
