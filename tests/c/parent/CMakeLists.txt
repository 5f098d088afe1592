# A host that takes fastnorm in through add_subdirectory.
cmake_minimum_required(VERSION 3.21)
project(parent C CXX)

add_subdirectory(../../.. fastnorm)
add_subdirectory(../../../examples/c examples)
if(TARGET accuracy)
  message(FATAL_ERROR "fastnorm builds its tests in a host's project")
endif()
