// Names of the optional device features that targets offer and programs require.
#pragma once

#include <array>
#include <string_view>

namespace pumice::format {

inline constexpr std::string_view kShaderFloat16 = "shaderFloat16";
inline constexpr std::string_view kStorageBuffer16BitAccess = "storageBuffer16BitAccess";
inline constexpr std::string_view kSignedZeroInfNanPreserve =
    "shaderSignedZeroInfNanPreserveFloat32";
/// Basic, arithmetic and shuffle operations in compute shaders.
inline constexpr std::string_view kSubgroupOperations = "subgroupOperations";
/// Brings the Vulkan memory model with it.
inline constexpr std::string_view kCooperativeMatrix = "cooperativeMatrix";
/// VK_NV_cooperative_matrix2: workgroup scope, flexible dimensions, reductions, conversions,
/// per-element operations and tensor addressing.
inline constexpr std::string_view kCooperativeMatrix2 = "cooperativeMatrix2";
inline constexpr std::string_view kIntegerDotProduct = "shaderIntegerDotProduct";

inline constexpr std::array kFeatures = {
    kShaderFloat16,     kStorageBuffer16BitAccess, kSignedZeroInfNanPreserve, kSubgroupOperations,
    kCooperativeMatrix, kCooperativeMatrix2,       kIntegerDotProduct};

} // namespace pumice::format
