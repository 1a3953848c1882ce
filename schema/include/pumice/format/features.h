// Names of the optional device features that targets offer and programs require.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace pumice::format {

inline constexpr std::string_view kShaderFloat16 = "shaderFloat16";
inline constexpr std::string_view kStorageBuffer16BitAccess = "storageBuffer16BitAccess";
inline constexpr std::string_view kSignedZeroInfNanPreserve =
    "shaderSignedZeroInfNanPreserveFloat32";
/// With a rounding mode that is independent of the other widths'.
inline constexpr std::string_view kRoundingModeRte = "shaderRoundingModeRTEFloat16";
/// Basic, arithmetic and shuffle operations in compute shaders.
inline constexpr std::string_view kSubgroupOperations = "subgroupOperations";
/// Brings the Vulkan memory model with it.
inline constexpr std::string_view kCooperativeMatrix = "cooperativeMatrix";
/// Vulkan leaves open which elements of a cooperative matrix an invocation holds. With this, in a
/// 16 by 16 one and a subgroup of 32, element e of invocation i is on line i / 4 + 8 * (e / 4), at
/// 2 * (i % 4) + e % 2 + 8 * (e / 2 % 2). A line is a row, or a column of the right operand.
inline constexpr std::string_view kQuadFragments = "quadFragments";
/// VK_NV_cooperative_matrix2: workgroup scope, flexible dimensions, reductions, conversions,
/// per-element operations and tensor addressing. A device has it only if it meets the rest here.
inline constexpr std::string_view kCooperativeMatrix2 = "cooperativeMatrix2";
/// In workgroups of these sizes, it multiplies halves into floats at every m, n and k that are
/// multiples of the granularity, up to the largest side.
inline constexpr std::array<uint32_t, 2> kMatrix2Workgroups = {128, 256};
inline constexpr std::array<uint32_t, 3> kMatrix2Granularity = {32, 32, 16};
inline constexpr uint32_t kMatrix2LargestSide = 256;
/// What the shared memory that the driver reserves for such matrices leaves to a kernel.
inline constexpr uint32_t kSharedBytesBesideMatrix2 = 24 << 10;

inline constexpr std::string_view kIntegerDotProduct = "shaderIntegerDotProduct";

inline constexpr std::array kFeatures = {
    kShaderFloat16,      kStorageBuffer16BitAccess, kSignedZeroInfNanPreserve,
    kSubgroupOperations, kCooperativeMatrix,        kCooperativeMatrix2,
    kIntegerDotProduct,  kRoundingModeRte,          kQuadFragments};

} // namespace pumice::format
