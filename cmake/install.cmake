# The shared library, and what lets other projects find it with find_package or pkg-config.
include(CMakePackageConfigHelpers)

add_library(indexjit SHARED)
add_library(indexjit::indexjit ALIAS indexjit)
target_link_libraries(indexjit PRIVATE indexjit_core)
target_include_directories(indexjit PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(indexjit PROPERTIES VERSION ${PROJECT_VERSION} LINKER_LANGUAGE CXX
                      SOVERSION ${PROJECT_VERSION_MAJOR})
# The last three patterns are type information, which a caller needs to catch indexjit::Error.
indexjit_export_only(indexjit indexjit_* _ZN8indexjit* _ZNK8indexjit* _ZTIN8indexjit*
                     _ZTSN8indexjit* _ZTVN8indexjit*)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/indexjit)
install(TARGETS indexjit EXPORT indexjit-targets)
install(TARGETS indexjit_cli EXPORT indexjit-targets)
install(FILES cmake/indexjit_add_kernel.cmake DESTINATION ${package_folder})
install(DIRECTORY include/indexjit TYPE INCLUDE)
install(FILES ${DLPACK_INCLUDE_DIR}/dlpack/dlpack.h
        DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/indexjit/dlpack)
install(FILES LICENSE TYPE DOC)
install(DIRECTORY licenses TYPE DOC)
install(EXPORT indexjit-targets NAMESPACE indexjit:: DESTINATION ${package_folder})
write_basic_package_version_file(indexjit-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/indexjit-config.cmake ${PROJECT_BINARY_DIR}/indexjit-config-version.cmake
        DESTINATION ${package_folder})

# Paths from the file's own place, since `cmake --install --prefix` chooses the prefix late.
file(RELATIVE_PATH headers_from_pc ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/indexjit.pc.in indexjit.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/indexjit.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
