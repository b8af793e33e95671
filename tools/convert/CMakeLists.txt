add_library(shg_convert STATIC convert.c)
target_link_libraries(shg_convert PUBLIC shg_cli)
shg_add_command(shg-convert main.c)
target_link_libraries(shg-convert PRIVATE shg_convert)
