# Random chains of ops. `test_chains FIRST COUNT` runs other seeds, or more of them.
add_executable(test_chains property/test_chains.c property/chain.c property/links.c)
target_link_libraries(test_chains PRIVATE shg_test_support)
shg_add_test(test_chains RANKS 1 2 3 4 6 COMMAND $<TARGET_FILE:test_chains>)

# `test_corners COUNT` runs more seeds.
add_executable(test_corners property/test_corners.c property/chain.c property/links.c)
target_link_libraries(test_corners PRIVATE shg_test_support)
shg_add_test(test_corners RANKS 3 8 COMMAND $<TARGET_FILE:test_corners>)

# Fusion on against off. `test_graphs FIRST COUNT` runs other seeds. SHG_FUSE=all fuses even the
# small tensors of the chains.
add_executable(test_graphs property/test_graphs.c property/graph.c property/chain.c property/links.c)
target_link_libraries(test_graphs PRIVATE shg_test_support)
shg_add_test(test_graphs RANKS 1 3 COMMAND $<TARGET_FILE:test_graphs>)
shg_add_test(test_chains.fused RANKS 1 3 ENVIRONMENT SHG_FUSE=all COMMAND $<TARGET_FILE:test_chains>)
