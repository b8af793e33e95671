# Copies the CUDA file FROM to TO, with the two constructs that C++ lacks rewritten for language.h.
file(READ ${FROM} text)
string(REGEX REPLACE "<<<([^;]*)>>>\\(" " << emulator::launch(\\1)(" text "${text}")
string(REGEX REPLACE "extern __shared__[^;]* ([a-z]+) ([a-z_]+)\\[\\]"
       "\\1 *\\2 = (\\1 *)emulator::dynamic_shared" text "${text}")
file(WRITE ${TO} "#line 1 \"${FROM}\"\n${text}")
