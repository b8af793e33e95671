# shardgrad and shg-fno are the same code. The name shardgrad is the library's target.
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(shg_trainer STATIC ${sources})
target_link_libraries(shg_trainer PUBLIC shg_cli shg_convert shg_plot PkgConfig::FFTW
                                         PkgConfig::JANSSON OpenMP::OpenMP_C)

shg_add_command(shardgrad_command main.c)
set_target_properties(shardgrad_command PROPERTIES OUTPUT_NAME shardgrad)
target_compile_definitions(shardgrad_command PRIVATE CLASSIC=false)
target_link_libraries(shardgrad_command PRIVATE shg_trainer)

shg_add_command(shg-fno main.c)
target_compile_definitions(shg-fno PRIVATE CLASSIC=true)
target_link_libraries(shg-fno PRIVATE shg_trainer)
