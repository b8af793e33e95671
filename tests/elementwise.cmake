# The elementwise ops again on each instruction set, since each has loops of its own.
foreach(isa baseline avx2)
  shg_add_test(test_elementwise.${isa} RANKS 1 ENVIRONMENT SHG_ISA=${isa}
               COMMAND $<TARGET_FILE:test_elementwise>)
endforeach()
