pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
file(GLOB sources CONFIGURE_DEPENDS *.c ops/*.c)
shg_add_command(shg-conformance ${sources})
target_link_libraries(shg-conformance PRIVATE PkgConfig::JANSSON)
