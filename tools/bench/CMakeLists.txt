pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
file(GLOB sources CONFIGURE_DEPENDS *.c workloads/*.c)
shg_add_command(shg-bench ${sources})
target_link_libraries(shg-bench PRIVATE PkgConfig::JANSSON pm_simulation)
