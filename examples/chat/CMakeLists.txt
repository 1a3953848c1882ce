# Builds against an installed Pumice: cmake -S . -B build -DCMAKE_PREFIX_PATH=/where/it/is
cmake_minimum_required(VERSION 3.20)
project(pumice_chat LANGUAGES C)

find_package(pumice 0.1 REQUIRED)
find_package(ICU REQUIRED COMPONENTS i18n uc)
add_executable(chat chat.c tokenizer.c)
target_link_libraries(chat PRIVATE pumice::pumice ICU::i18n ICU::uc)
