# Pictures of fields, for the commands and examples. Without libpng, plot_write() says so.
add_library(shg_plot STATIC canvas.c font.c plot.c png_file.c)
target_include_directories(shg_plot PUBLIC ${PROJECT_SOURCE_DIR}/tools)
target_link_libraries(shg_plot PUBLIC m)

find_package(PNG)
if(PNG_FOUND)
  target_compile_definitions(shg_plot PRIVATE SHG_WITH_PNG)
  target_link_libraries(shg_plot PRIVATE PNG::PNG)
endif()
