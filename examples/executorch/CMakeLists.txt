# cmake -S . -B build -Dexecutorch_ROOT=/the/executorch/package -DCMAKE_PREFIX_PATH=/where/pumice/is
cmake_minimum_required(VERSION 3.28)
project(pumice_executorch_example LANGUAGES CXX)

find_package(executorch 1.5.1 REQUIRED)
find_package(pumice_executorch REQUIRED)

add_executable(read_digit read_digit.cpp)
# Add executorch::kernels_optimized for a model that leaves some nodes to ExecuTorch.
target_link_libraries(read_digit PRIVATE executorch::runtime pumice::executorch)
