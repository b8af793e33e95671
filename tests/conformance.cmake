# Every file of conformance cases, on 1 to 4 ranks, and on 6 where a 3 x 2 mesh tells us more.
if(TARGET shg-conformance)
  file(GLOB case_files CONFIGURE_DEPENDS conformance/cases/*.jsonl)
  foreach(file IN LISTS case_files)
    get_filename_component(family ${file} NAME_WE)
    set(ranks 1 2 3 4)
    if(family MATCHES "convolution|indexing|fourier|particles")
      list(APPEND ranks 6)
    endif()
    shg_add_test(conformance.${family} RANKS ${ranks}
                 COMMAND $<TARGET_FILE:shg-conformance> ${file})
  endforeach()
endif()
