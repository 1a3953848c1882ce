// Cooperative matrices whose elements lie as the feature quadFragments promises: four invocations share
// a line, and each holds four of its sixteen terms. The order of a sum is free, so a chunk of eight
// halves, as it was loaded, is an invocation's share of a line in two fragments.

#define Lhs coopmat<float16_t, gl_ScopeSubgroup, 16, 16, gl_MatrixUseA>
#define Rhs coopmat<float16_t, gl_ScopeSubgroup, 16, 16, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeSubgroup, 16, 16, gl_MatrixUseAccumulator>
#define LANE int(gl_SubgroupInvocationID)
#define QUAD int(gl_SubgroupInvocationID / 4u)
#define QUARTER int(gl_SubgroupInvocationID % 4u)

// Two words are of the quad's first line, and two of its second.
#define fill(fragment, given) { \
    uvec4 words = given; \
    [[unroll]] for (int word = 0; word < 4; ++word) { \
      fragment[2 * word] = unpackFloat2x16(words[word]).x; \
      fragment[2 * word + 1] = unpackFloat2x16(words[word]).y; \
    } \
  }

uvec4 shareOf(uvec4 chunks[2], int part) {
  return part == 0 ? uvec4(chunks[0].xy, chunks[1].xy) : uvec4(chunks[0].zw, chunks[1].zw);
}

// Which of sixteen columns a quad loads as one of its two lines, so that each invocation's sums in a row
// are of four neighbours.
int columnOf(int line) { return (QUAD & 6) * 2 + (QUAD & 1) + 2 * line; }

vec4 rowOf(Sums sums, int line) {
  return line == 0 ? vec4(sums[0], sums[1], sums[2], sums[3]) : vec4(sums[4], sums[5], sums[6], sums[7]);
}
