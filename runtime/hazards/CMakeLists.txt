# Shares no code with the compiler, so that it cannot share its mistakes. Only the tools link it.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(pumiceHazards STATIC EXCLUDE_FROM_ALL ${sources})
target_include_directories(pumiceHazards PUBLIC include)
target_link_libraries(pumiceHazards PUBLIC pumiceRuntime)
