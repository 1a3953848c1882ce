file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(pumiceCpuExecutor STATIC ${sources})
target_include_directories(pumiceCpuExecutor PUBLIC include)
find_package(Threads REQUIRED)
target_link_libraries(pumiceCpuExecutor PUBLIC pumiceFormat Threads::Threads)
# Its loops must vectorise in every build. Fused multiply-adds would make folded constants depend on
# the machine that lowers.
target_compile_options(pumiceCpuExecutor PRIVATE
  -O3 -ffp-contract=off -fno-math-errno -fno-trapping-math)
