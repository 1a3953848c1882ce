# The command's own objects, with its `main` called once for each request.
add_executable(pumice-resident Resident.cpp $<TARGET_OBJECTS:pumice>)
get_target_property(libraries pumice LINK_LIBRARIES)
list(FILTER libraries INCLUDE REGEX "^pumice")
target_link_libraries(pumice-resident PRIVATE ${libraries} ${CMAKE_DL_LIBS})
target_link_options(pumice-resident PRIVATE LINKER:--wrap=main)
