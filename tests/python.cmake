# The Python package's tests that need no PyTorch. Python cannot load a sanitized library.
if(NOT TARGET shardgrad_python OR SHG_SANITIZE)
  return()
endif()

# The distribution's NumPy belongs to its own Python, which may not be the first on the path.
foreach(candidate /usr/bin/python3 ${Python_EXECUTABLE})
  execute_process(COMMAND ${candidate} -c "import numpy" RESULT_VARIABLE lacks_numpy
                  OUTPUT_QUIET ERROR_QUIET)
  if(NOT lacks_numpy)
    set(python ${candidate})
    break()
  endif()
endforeach()
if(lacks_numpy)
  message(WARNING "No Python has NumPy, so the Python package's tests are left out")
  return()
endif()

set(folder ${PROJECT_SOURCE_DIR}/bindings/python)
set(environment PYTHONPATH=${PROJECT_BINARY_DIR}/python PYTHONDONTWRITEBYTECODE=1)
shg_add_test(python.complete COMMAND ${python} -B ${folder}/generate_modules.py --check)
file(GLOB scripts CONFIGURE_DEPENDS ${folder}/tests/test_*.py)
if(MPI_C_LIB_NAMES MATCHES mpich)
  list(FILTER scripts EXCLUDE REGEX "mpi4py") # the distribution's is built for Open MPI
endif()
foreach(script IN LISTS scripts)
  get_filename_component(name ${script} NAME_WE)
  string(REPLACE test_ python. name ${name})
  shg_add_test(${name} RANKS 1 2 3 4 ENVIRONMENT ${environment} COMMAND ${python} ${script})
  if(TARGET shardgrad_emulated AND NOT name MATCHES "interchange|mpi4py")
    shg_add_test(${name}.emulated RANKS 2 ENVIRONMENT ${environment} ${on_emulator}
                 COMMAND ${python} ${script})
  endif()
endforeach()
shg_add_test(python.without_mpirun ENVIRONMENT ${environment}
             COMMAND ${python} ${folder}/tests/test_interchange.py)
shg_add_test(python.one_rank_dies.np3 ENVIRONMENT ${environment}
             COMMAND ${python} ${folder}/tests/one_rank_dies.py ${MPIEXEC_EXECUTABLE}
                     ${MPIEXEC_NUMPROC_FLAG} 3)
