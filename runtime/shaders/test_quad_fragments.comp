#version 450
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
// What matrix_product.glsl computes, with each element put and taken where quadFragments says it lies.

layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer Given { uint given[]; };
layout(binding = 1) writeonly buffer Answer { float answer[]; };

uint placeOf(uint element) {
  uint line = gl_SubgroupInvocationID / 4 + 8 * (element / 4);
  return line * 16 + 2 * (gl_SubgroupInvocationID % 4) + element % 2 + 8 * (element / 2 % 2);
}

float16_t halfAt(uint place) { return unpackFloat2x16(given[place / 2])[place % 2]; }

void main() {
  coopmat<float16_t, gl_ScopeSubgroup, 16, 16, gl_MatrixUseA> left;
  coopmat<float16_t, gl_ScopeSubgroup, 16, 16, gl_MatrixUseB> right;
  coopmat<float, gl_ScopeSubgroup, 16, 16, gl_MatrixUseAccumulator> sum =
      coopmat<float, gl_ScopeSubgroup, 16, 16, gl_MatrixUseAccumulator>(0.0);
  if (left.length() != 8 || right.length() != 8 || sum.length() != 8)
    return;
  for (uint element = 0; element < 8; ++element) {
    left[element] = halfAt(placeOf(element));
    right[element] = halfAt(256 + placeOf(element));
  }
  sum = coopMatMulAdd(left, right, coopMatMulAdd(left, right, sum));
  for (uint element = 0; element < 8; ++element)
    answer[placeOf(element)] = sum[element];
}
