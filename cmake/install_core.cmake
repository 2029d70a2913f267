# What the library needs beside it, in any installation. Under share/moonfuse the files lie as in the checkout.
install(TARGETS moonfuse moonfuse_runtime EXPORT MoonfuseTargets RUNTIME DESTINATION ${program_folder}
        ARCHIVE DESTINATION ${program_folder})
install(TARGETS ${routine_libraries} LIBRARY DESTINATION ${program_folder})
install(DIRECTORY graphs runtime DESTINATION ${data_folder})
install(FILES compiler/include/moonfuse.h DESTINATION ${data_folder}/compiler/include) # for exports with a task
install(FILES cmake/MoonfuseAddGraph.cmake cmake/name_sources.cmake DESTINATION ${data_folder}/cmake)
install(FILES LICENSE DESTINATION ${data_folder})
