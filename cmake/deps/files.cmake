# Jansson parses safetensors headers. Each of the others is optional, and adds a format.
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
target_link_libraries(shg_internal INTERFACE PkgConfig::JANSSON)

# Sets NAME_FOUND, and defines SHG_WITH_NAME, if the option is on and the library is there.
macro(shg_file_library name module formats)
  option(SHG_${name} "Read ${formats} files, if its library is found" ON)
  if(SHG_${name})
    pkg_check_modules(${name} QUIET IMPORTED_TARGET ${module})
  else()
    set(${name}_FOUND FALSE)
  endif()
  if(${name}_FOUND)
    target_link_libraries(shg_internal INTERFACE PkgConfig::${name})
    target_compile_definitions(shg_internal INTERFACE SHG_WITH_${name})
  else()
    string(REPLACE ";" " and " missing "${module}")
    message(STATUS "Building without ${missing}: ${formats} files will be refused")
  endif()
endmacro()

shg_file_library(ZIP libzip ".npz")
shg_file_library(MATIO "matio;zlib" "MATLAB v5")
shg_file_library(HDF5 hdf5 "HDF5 and MATLAB v7.3")
