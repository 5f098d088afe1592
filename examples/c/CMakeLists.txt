cmake_minimum_required(VERSION 3.21)
project(fastnorm_examples C CXX)

if(NOT TARGET fastnorm::fastnorm)
  find_package(fastnorm 0.3 REQUIRED)
endif()
find_package(Threads REQUIRED)

add_executable(inference inference.c)
target_link_libraries(inference PRIVATE fastnorm::fastnorm)

add_executable(thread_pool thread_pool.cpp)
target_compile_features(thread_pool PRIVATE cxx_std_17)
target_link_libraries(thread_pool PRIVATE fastnorm::fastnorm Threads::Threads)
