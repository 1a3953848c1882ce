pumice_stage(Schedule LINK pumiceFusion pumiceFormat)
target_include_directories(pumiceSchedule PRIVATE .)

# Nothing refers to a family, so a linker would drop it from the archive.
target_link_libraries(pumiceSchedule INTERFACE $<TARGET_OBJECTS:pumiceSchedule>)
