# These ops' kernels are tested through the ops, so one rank runs them on the narrower vectors too.
foreach(name test_attention test_elementwise test_harmonics)
  foreach(isa baseline avx2)
    shg_add_test(${name}.${isa} RANKS 1 ENVIRONMENT SHG_ISA=${isa} COMMAND $<TARGET_FILE:${name}>)
  endforeach()
endforeach()
