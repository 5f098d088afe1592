# The library, its header, the CMake package and the pkg-config file.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/fastnorm)
install(TARGETS fastnorm EXPORT fastnorm INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES include/fastnorm.h TYPE INCLUDE)
install(EXPORT fastnorm NAMESPACE fastnorm:: FILE fastnormConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(fastnormConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/fastnormConfigVersion.cmake DESTINATION ${package_dir})

# Paths start from the file's own folder, so that the installed tree can move.
file(RELATIVE_PATH pc_includedir
     ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set(dependencies ${openmp_libraries} -lm -pthread)
list(JOIN dependencies " " dependencies)
if(BUILD_SHARED_LIBS)
  set(pc_libs_private "${dependencies}")
else()
  set(pc_libs "${dependencies}")
endif()
configure_file(cmake/fastnorm.pc.in fastnorm.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/fastnorm.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
