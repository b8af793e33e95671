# Each of these examples checks its own result, and exits with 1 if it is wrong.
foreach(name custom_stencil gradient_loss spectral_layer unet)
  if(TARGET example_${name})
    shg_add_test(example.${name} RANKS 1 3 COMMAND $<TARGET_FILE:example_${name}>)
  endif()
endforeach()
