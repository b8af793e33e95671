# A Fortran project outside the tree. CI gives it the first listing of docs/fortran.md as its source.
cmake_minimum_required(VERSION 3.22)
project(solver Fortran)

find_package(shardgrad REQUIRED)
add_executable(solver solver.f90)
target_link_libraries(solver PRIVATE shardgrad::fortran)
