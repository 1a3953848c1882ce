find_program(PUMICE_LIT lit REQUIRED)
add_test(NAME lit COMMAND ${PUMICE_LIT} --succinct --verbose --param build=${PROJECT_BINARY_DIR}
                          --param llvm=${LLVM_DIR}/../../.. ${CMAKE_CURRENT_SOURCE_DIR})
