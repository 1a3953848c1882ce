// Twice the product of two matrices of halves, the second stored by columns. SelfTest.cpp knows the
// answer.

// Small, since GPU-assisted validation checks bounds by these and not by the specialised values.
layout(constant_id = 1) const uint M = 4;
layout(constant_id = 2) const uint N = 4;
layout(constant_id = 3) const uint K = 4;
layout(binding = 0) readonly buffer Given { uint given[]; };
layout(binding = 1) writeonly buffer Answer { float answer[]; };

void main() {
  coopmat<float16_t, SCOPE, M, K, gl_MatrixUseA> left;
  coopmat<float16_t, SCOPE, K, N, gl_MatrixUseB> right;
  coopmat<float, SCOPE, M, N, gl_MatrixUseAccumulator> sum = coopmat<float, SCOPE, M, N, gl_MatrixUseAccumulator>(0.0);
  coopMatLoad(left, given, 0, K / 2, gl_CooperativeMatrixLayoutRowMajor);
  coopMatLoad(right, given, M * K / 2, K / 2, gl_CooperativeMatrixLayoutColumnMajor);
  sum = coopMatMulAdd(left, right, coopMatMulAdd(left, right, sum));
  coopMatStore(sum, answer, 0, N, gl_CooperativeMatrixLayoutRowMajor);
}
