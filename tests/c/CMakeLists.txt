option(FASTNORM_FUZZER "Build the libFuzzer target; needs Clang" OFF)
option(FASTNORM_SIMDE "Also test the AVX-512 source on emulated intrinsics" OFF)

set(CMAKE_C_STANDARD 11)
add_compile_definitions(_DEFAULT_SOURCE)
add_compile_options($<$<CONFIG:>:-O1> -ffp-contract=off)
file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)

function(add_support target header_dir)
  add_library(${target} STATIC ${support_sources})
  target_include_directories(${target} PUBLIC ${header_dir})
  target_link_libraries(${target} PUBLIC m Threads::Threads)
endfunction()

# Takes the libraries to link.
function(add_program name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ${ARGN})
endfunction()

# Takes the instruction sets. One that the processor lacks is skipped.
function(add_kernel_tests program)
  foreach(isa IN LISTS ARGN)
    add_test(NAME ${program}.${isa} COMMAND ${program})
    set_tests_properties(${program}.${isa} PROPERTIES
                         ENVIRONMENT FASTNORM_ISA=${isa} SKIP_RETURN_CODE 77 LABELS kernels)
  endforeach()
endfunction()

add_support(support ${PROJECT_SOURCE_DIR}/include)
# Private symbols and wrapped allocations can be reached in an archive only.
fastnorm_add_library(fastnorm_archive STATIC)

set(isas portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  list(APPEND isas avx2 avx512)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  list(APPEND isas neon)
endif()

foreach(name accuracy alignment flat float_mode guard_pages quantiles staging threads)
  add_program(${name} ${name}.c support fastnorm)
  add_kernel_tests(${name} ${isas})
endforeach()

add_program(errors errors.c support fastnorm)
add_test(NAME errors COMMAND errors)
add_test(NAME errors.unknown_isa COMMAND errors)
set_tests_properties(errors.unknown_isa PROPERTIES ENVIRONMENT FASTNORM_ISA=unknown)

add_program(digests digests.c support fastnorm)

add_program(crowding crowding.c fastnorm_archive)
add_test(NAME crowding COMMAND crowding)

# Each released header of this minor version must work with today's library. A target's own folders
# come first, so the frozen header hides the current one.
file(GLOB releases RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/abi
     abi/${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}.*)
foreach(release IN LISTS releases)
  add_support(support_${release} abi/${release})
  add_program(abi_${release} abi.c support_${release} fastnorm)
  target_include_directories(abi_${release} PRIVATE abi/${release})
  add_test(NAME abi.${release} COMMAND abi_${release})
endforeach()

# These need cgroups, GNU's linker options and nm.
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  add_program(cgroup cgroup.c fastnorm_archive)
  add_test(NAME cgroup COMMAND cgroup)

  add_program(workspace workspace.c support fastnorm_archive)
  target_link_options(workspace PRIVATE
                      LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=aligned_alloc)
  add_kernel_tests(workspace ${isas})

  foreach(name nonlinear histograms windows)
    add_program(${name} ${name}.c support fastnorm_archive)
    add_kernel_tests(${name} ${isas})
  endforeach()

  # Only an optimized build without sanitizers keeps to the limits.
  if(NOT CMAKE_BUILD_TYPE OR CMAKE_BUILD_TYPE MATCHES "^Rel")
    add_program(stack stack.c support fastnorm_archive)
    add_kernel_tests(stack ${isas})
  endif()

  add_program(paths paths.c fastnorm_archive)
  target_link_options(paths PRIVATE LINKER:--wrap=fn_dispatch,--wrap=fn_plan_work)
  add_test(NAME paths COMMAND paths)

  foreach(library fastnorm fastnorm_archive)
    add_test(NAME exports.${library}
             COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DLIBRARY=$<TARGET_FILE:${library}>
                     -DHEADER=${PROJECT_SOURCE_DIR}/include/fastnorm.h
                     -P ${CMAKE_CURRENT_SOURCE_DIR}/exports.cmake)
  endforeach()
endif()

if(FASTNORM_FUZZER)
  add_program(fuzz fuzz.c support fastnorm)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
endif()

if(FASTNORM_SIMDE)
  # These objects come before the archive, whose own versions of them are then never linked.
  file(GLOB_RECURSE avx512_sources ${PROJECT_SOURCE_DIR}/fastnorm/csrc/targets/avx512_*.c)
  add_library(emulation OBJECT ${avx512_sources} emulation/cpu.c)
  fastnorm_set_flags(emulation)
  target_compile_options(emulation PRIVATE
                         "SHELL:-O1 -march=x86-64-v3" -Wno-psabi
                         -include ${CMAKE_CURRENT_SOURCE_DIR}/emulation/intrinsics.h)
  foreach(name accuracy flat guard_pages quantiles staging)
    add_program(simde_${name} ${name}.c emulation support fastnorm_archive)
    add_kernel_tests(simde_${name} avx512)
  endforeach()
  add_program(simde_digests digests.c emulation support fastnorm_archive)
endif()
