# The example learns, and reaches the same loss on every mesh. Its noise alone would give 1.
if(TARGET example_conv3d)
  shg_add_test(example.conv3d RANKS 1 4 COMMAND $<TARGET_FILE:example_conv3d>)
  set_tests_properties(example.conv3d.np1 example.conv3d.np4 PROPERTIES
                       PASS_REGULAR_EXPRESSION "step 60: loss 0\\.1(69|70|71)")
endif()
