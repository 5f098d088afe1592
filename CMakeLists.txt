cmake_minimum_required(VERSION 3.21)

file(STRINGS include/fastnorm.h version_line REGEX "^#define FASTNORM_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(fastnorm VERSION ${version} LANGUAGES C
        DESCRIPTION "The normalization methods of deep learning as CPU kernels")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS include/fastnorm.h)

include(CMakeDependentOption)
include(GNUInstallDirs)
find_package(Threads REQUIRED)
if(NOT DEFINED FASTNORM_OPENMP)
  find_package(OpenMP COMPONENTS C)
endif()
option(FASTNORM_OPENMP "Run large calls on OpenMP's threads" ${OpenMP_C_FOUND})
cmake_dependent_option(FASTNORM_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL} "NOT WIN32" OFF)
option(FASTNORM_INSTALL "Install the library, its header and its packages" ${PROJECT_IS_TOP_LEVEL})

function(fastnorm_set_flags target)
  set_target_properties(${target} PROPERTIES C_STANDARD 11 C_EXTENSIONS OFF
                        C_VISIBILITY_PRESET hidden POSITION_INDEPENDENT_CODE ON)
  target_include_directories(${target} PRIVATE ${fastnorm_SOURCE_DIR}/include)
  # These follow a parent's flags. Compensated sums need each operation rounded as it is written.
  target_compile_options(${target} PRIVATE
                         $<$<CONFIG:>:-O2> -ffp-contract=off -fno-fast-math -fno-math-errno)
  # With these, a linker's --gc-sections can drop each flat function that a program does not call.
  target_compile_options(${target} PRIVATE -ffunction-sections -fdata-sections)
  if(MINGW AND CMAKE_C_COMPILER_ID STREQUAL GNU)
    # On Windows, GCC spills wide vectors to a stack that it has not aligned for them.
    target_compile_options(${target} PRIVATE -Wa,-muse-unaligned-vector-move)
  endif()
  target_compile_definitions(${target} PRIVATE $<$<CONFIG:Debug>:FASTNORM_DEBUG>)
endfunction()

# Only threads.c depends on OpenMP, so the other objects serve every kind of library.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS fastnorm/csrc/*.c)
list(FILTER sources EXCLUDE REGEX "/runtime/threads\\.c$")
add_library(fastnorm_objects OBJECT ${sources})
fastnorm_set_flags(fastnorm_objects)

# Takes the arguments of add_library.
function(fastnorm_add_library target)
  add_library(${target} ${ARGN} ${fastnorm_SOURCE_DIR}/fastnorm/csrc/runtime/threads.c
              $<TARGET_OBJECTS:fastnorm_objects>)
  fastnorm_set_flags(${target})
  target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${fastnorm_SOURCE_DIR}/include>)
  target_link_libraries(${target} PRIVATE m ${CMAKE_THREAD_LIBS_INIT})
  if(FASTNORM_OPENMP)
    separate_arguments(openmp_flags NATIVE_COMMAND "${OpenMP_C_FLAGS}")
    target_compile_options(${target} PRIVATE ${openmp_flags})
    target_include_directories(${target} PRIVATE ${OpenMP_C_INCLUDE_DIRS})
    target_link_libraries(${target} PRIVATE ${openmp_libraries})
  endif()
  # Linked under -ffast-math or -Ofast, a shared library flushes the whole process's subnormals.
  target_link_options(${target} PRIVATE -O2 -fno-fast-math -fno-unsafe-math-optimizations)
endfunction()

if(FASTNORM_OPENMP)
  find_package(OpenMP REQUIRED COMPONENTS C)
  # The installed packages must say which runtime it is, since -fopenmp may mean another one to a
  # host's compiler. Every compiler finds GCC's by its name, and under -static finds its archive,
  # which calls dlopen. Any other runtime needs its path.
  set(openmp_libraries ${OpenMP_C_LIBRARIES})
  if("gomp" IN_LIST OpenMP_C_LIB_NAMES)
    set(openmp_libraries ${OpenMP_C_LIB_NAMES} ${CMAKE_DL_LIBS})
    list(TRANSFORM openmp_libraries PREPEND -l)
  endif()
endif()
fastnorm_add_library(fastnorm)
add_library(fastnorm::fastnorm ALIAS fastnorm)
set_target_properties(fastnorm PROPERTIES VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

if(FASTNORM_INSTALL)
  include(cmake/install.cmake)
endif()
if(FASTNORM_TESTS)
  enable_testing()
  add_subdirectory(tests/c)
endif()
