# Lets Open MPI run as root, and with more ranks than cores.
set(SHG_TEST_ENVIRONMENT
    OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
    PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe OMPI_MCA_hwloc_base_binding_policy=none
    OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader
    OMPI_MCA_btl_vader_single_copy_mechanism=none OMP_WAIT_POLICY=passive CMOCKA_TEST_ABORT=1)

if(SHG_SANITIZE)
  set(folder ${PROJECT_SOURCE_DIR}/tests/sanitizers)
  foreach(target shardgrad shardgrad_static)
    target_sources(${target} INTERFACE $<BUILD_INTERFACE:${folder}/keep_plugins.c>)
  endforeach()
  # A report's exit status is one that no test expects.
  list(APPEND SHG_TEST_ENVIRONMENT
       ASAN_OPTIONS=allocator_may_return_null=1:exitcode=86
       LSAN_OPTIONS=suppressions=${folder}/leaks.supp:print_suppressions=0
       UBSAN_OPTIONS=print_stacktrace=1:exitcode=86)
  set(SHG_TEST_PROPERTIES FAIL_REGULAR_EXPRESSION "ERROR: [A-Za-z]+Sanitizer|runtime error: "
                          TIMEOUT 900)
endif()

function(shg_register_test name ranks environment)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${SHG_TEST_ENVIRONMENT};${environment}"
                       LABELS ranks=${ranks} TIMEOUT 300 ${SHG_TEST_PROPERTIES})
endfunction()

# shg_add_test(NAME RANKS 1 3 [ENVIRONMENT A=b] COMMAND program args...)
# Adds NAME.np1 and NAME.np3, labelled ranks=1 and ranks=3. Without RANKS it adds NAME, labelled
# ranks=0, and runs the command directly. One run of each test, on three ranks if it has that one,
# is also labelled `sample`, for builds that are too slow to run them all.
function(shg_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "RANKS;ENVIRONMENT;COMMAND")
  if(NOT arg_RANKS)
    shg_register_test(${name} 0 "${arg_ENVIRONMENT}" ${arg_COMMAND})
    set(sample ${name})
  elseif(3 IN_LIST arg_RANKS)
    set(sample ${name}.np3)
  else()
    list(GET arg_RANKS -1 most)
    set(sample ${name}.np${most})
  endif()
  foreach(ranks IN LISTS arg_RANKS)
    shg_register_test(${name}.np${ranks} ${ranks} "${arg_ENVIRONMENT}"
                      ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${ranks} ${arg_COMMAND})
  endforeach()
  set_property(TEST ${sample} APPEND PROPERTY LABELS sample)
endfunction()
