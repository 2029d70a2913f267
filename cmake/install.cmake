# cmake --install, and the .deb that CPack makes of it. Under share/moonfuse the files lie as in the checkout.
include(CMakePackageConfigHelpers)

install(TARGETS moonfuse moonfuse_runtime EXPORT MoonfuseTargets RUNTIME DESTINATION ${program_folder}
        ARCHIVE DESTINATION ${program_folder})
install(TARGETS moonfuse_library EXPORT MoonfuseTargets LIBRARY DESTINATION lib)
install(FILES compiler/include/moonfuse.h DESTINATION include)
install(TARGETS ${routine_libraries} LIBRARY DESTINATION ${program_folder})
install(DIRECTORY graphs runtime DESTINATION ${data_folder})
install(FILES compiler/include/moonfuse.h DESTINATION ${data_folder}/compiler/include) # for exports with a task
install(FILES cmake/MoonfuseAddGraph.cmake cmake/name_sources.cmake DESTINATION ${data_folder}/cmake)
install(FILES LICENSE DESTINATION ${data_folder})
install(FILES LICENSE DESTINATION share/doc/moonfuse RENAME copyright)
install(FILES README.md DESTINATION share/doc/moonfuse)
install(DIRECTORY docs DESTINATION share/doc/moonfuse)

set(staged "${PROJECT_BINARY_DIR}/to-install")
file(MAKE_DIRECTORY "${staged}/bin" "${staged}/include")
file(CREATE_LINK ../${program_folder}/moonfuse "${staged}/bin/moonfuse" SYMBOLIC)
file(CREATE_LINK ../${data_folder}/runtime/include/moonfuse "${staged}/include/moonfuse" SYMBOLIC)
set(config_home "\"\${CMAKE_CURRENT_LIST_DIR}/../../../${data_folder}\"")
configure_file(cmake/MoonfuseConfig.cmake.in "${staged}/lib/cmake/Moonfuse/MoonfuseConfig.cmake" @ONLY)
configure_file(cmake/moonfuse.pc.in "${staged}/lib/pkgconfig/moonfuse.pc" @ONLY)
write_basic_package_version_file("${staged}/lib/cmake/Moonfuse/MoonfuseConfigVersion.cmake" COMPATIBILITY AnyNewerVersion)
install(DIRECTORY "${staged}/" DESTINATION .)
install(EXPORT MoonfuseTargets NAMESPACE Moonfuse:: DESTINATION lib/cmake/Moonfuse)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The Moonfuse project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Compiles a model's equations, written in Lua, into fused C or CUDA")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "It infers shapes, derives gradients and trains, and ships five relation-extraction systems.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "gcc, libc6-dev, libopenblas-openmp-dev") # graphs are compiled as they are used
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "make, pkg-config, libjansson-dev")
include(CPack)
