# The installation inside the Python package. A wheel holds no links, so the library's one file is named by its soname.
include(cmake/install_core.cmake)
set_target_properties(moonfuse_library PROPERTIES VERSION ${abi_version})
install(TARGETS moonfuse_library LIBRARY DESTINATION lib NAMELINK_SKIP)
