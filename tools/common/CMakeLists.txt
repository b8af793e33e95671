add_library(shg_cli STATIC command.c flags.c folder.c outputs.c)
target_include_directories(shg_cli PUBLIC ${PROJECT_SOURCE_DIR}/tools)
target_compile_definitions(shg_cli PRIVATE CLI_VERSION="${PROJECT_VERSION}")
target_link_libraries(shg_cli PUBLIC shardgrad::shardgrad)
