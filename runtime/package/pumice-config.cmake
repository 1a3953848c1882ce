# Defines pumice::pumice, the shared runtime, and pumice::static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include("${CMAKE_CURRENT_LIST_DIR}/pumice-targets.cmake")
