# The Python package. build/python holds a working copy, whose sources are links.
set(package ${PROJECT_BINARY_DIR}/python/shardgrad)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/shardgrad
     shardgrad/*.py shardgrad/py.typed)
foreach(source IN LISTS sources)
  get_filename_component(folder ${package}/${source} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/shardgrad/${source} ${package}/${source} SYMBOLIC)
endforeach()

set(generated ${package}/_abi.py ${package}/capi.py)
file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/shardgrad/*.h)
add_custom_command(OUTPUT ${generated}
                   COMMAND Python::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/generate_modules.py ${package}
                           --version ${PROJECT_VERSION}
                   DEPENDS generate_modules.py ${PROJECT_SOURCE_DIR}/scripts/headers.py ${headers})

add_library(shardgrad_python MODULE bridge.c ${generated})
target_link_libraries(shardgrad_python PRIVATE shardgrad::shardgrad)
set_target_properties(shardgrad_python PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})

# Installs the package into `folder`, with the C library at `to_library` from there.
function(shg_install_python folder to_library)
  set_target_properties(shardgrad_python PROPERTIES INSTALL_RPATH $ORIGIN/${to_library}
                        INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS shardgrad_python DESTINATION ${folder})
  install(DIRECTORY shardgrad/ DESTINATION ${folder} PATTERN __pycache__ EXCLUDE)
  install(FILES ${generated} DESTINATION ${folder})
endfunction()

if(SKBUILD)
  # A wheel holds the library and the commands inside the package, and cannot hold links.
  get_property(commands GLOBAL PROPERTY SHG_COMMANDS)
  set_target_properties(shardgrad PROPERTIES VERSION ${PROJECT_VERSION_MAJOR})
  install(TARGETS shardgrad LIBRARY DESTINATION shardgrad/lib NAMELINK_SKIP)
  shg_install_python(shardgrad lib)
  foreach(command IN LISTS commands)
    set_target_properties(${command} PROPERTIES INSTALL_RPATH $ORIGIN/../lib
                          INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS ${command} DESTINATION shardgrad/bin)
  endforeach()
  add_custom_target(shg_wheel DEPENDS shardgrad_python ${commands})
elseif(SHG_INSTALL)
  set(SHG_PYTHON_INSTALL_DIR lib/python3/dist-packages CACHE STRING
      "Where the Python package is installed, relative to the prefix")
  get_filename_component(folder ${SHG_PYTHON_INSTALL_DIR}/shardgrad ABSOLUTE
                         BASE_DIR ${CMAKE_INSTALL_PREFIX})
  file(RELATIVE_PATH to_library ${folder} ${CMAKE_INSTALL_FULL_LIBDIR})
  shg_install_python(${SHG_PYTHON_INSTALL_DIR}/shardgrad ${to_library})
endif()
