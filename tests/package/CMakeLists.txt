# A project outside the tree. It fetches shardgrad from SHARDGRAD_URL, or finds the installed one.
cmake_minimum_required(VERSION 3.22)
project(consumer C CXX)

if(SHARDGRAD_URL)
  include(FetchContent)
  FetchContent_Declare(shardgrad GIT_REPOSITORY ${SHARDGRAD_URL} GIT_TAG main)
  FetchContent_MakeAvailable(shardgrad)
else()
  find_package(shardgrad REQUIRED)
endif()

add_executable(train train.c)
target_link_libraries(train PRIVATE shardgrad::shardgrad)
add_executable(train_static train.c)
target_link_libraries(train_static PRIVATE shardgrad::shardgrad_static)

configure_file(train.c source.cpp COPYONLY)
add_executable(train_cpp source.cpp)
target_compile_features(train_cpp PRIVATE cxx_std_17)
target_link_libraries(train_cpp PRIVATE shardgrad::shardgrad)
