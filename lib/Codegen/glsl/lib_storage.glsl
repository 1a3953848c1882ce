// Vectors of four elements to and from the words that hold them. A shader gets only the library
// functions that it names; a function may call those above it and those in earlier libraries.

bool isNan(float x) { return (floatBitsToUint(x) & 0x7fffffffu) > 0x7f800000u; }

// To the nearest half, ties to even. packHalf2x16 alone may round toward zero.
float roundToF16(float x) {
  uint bits = floatBitsToUint(x), magnitude = bits & 0x7fffffffu;
  if (magnitude < 0x38800000u)
    magnitude = floatBitsToUint(roundEven(abs(x) * 16777216.0) * 5.9604644775390625e-8);
  else if (magnitude < 0x477ff000u)
    magnitude = (magnitude + 0xfffu + ((magnitude >> 13) & 1u)) & 0xffffe000u;
  else
    magnitude = magnitude > 0x7f800000u ? 0x7fc00000u : 0x7f800000u;
  return uintBitsToFloat(magnitude | (bits & 0x80000000u));
}

float roundToBf16(float x) {
  uint bits = floatBitsToUint(x);
  return uintBitsToFloat(isNan(x) ? 0x7fc00000u : (bits + 0x7fffu + ((bits >> 16) & 1u)) & 0xffff0000u);
}

vec4 unpackHalves(uvec2 words) { return vec4(unpackHalf2x16(words.x), unpackHalf2x16(words.y)); }

uvec2 packHalves(vec4 lanes) { return uvec2(packHalf2x16(lanes.xy), packHalf2x16(lanes.zw)); }

// To the nearest halves, ties to even, by adding a number whose last bit is worth theirs. Vulkan lets a
// driver truncate when it packs a half or stores one in an image.
vec4 nearestHalves(vec4 x) {
  uvec4 bits = floatBitsToUint(x);
  vec4 shift = uintBitsToFloat(clamp(bits & 0x7f800000u, 0x38800000u, 0x47000000u) + 0x06c00000u);
  precise vec4 rounded = minus(plus(x, shift), shift);
  return uintBitsToFloat(floatBitsToUint(rounded) | (bits & 0x80000000u));
}

#if ROUNDS_HALVES
uvec2 narrowToHalves(vec4 x) { return uvec2(packFloat2x16(f16vec2(x.xy)), packFloat2x16(f16vec2(x.zw))); }
#else
uvec2 narrowToHalves(vec4 x) { return packHalves(nearestHalves(x)); }
#endif

// Twice the bits of 65520, the least that rounds to infinity, are taken off twice each number's. So what
// is left is least for numbers that are finite and too large.
uint leastExcess = 0xffffffffu;
vec4 watched(vec4 x) {
  uvec4 excess = floatBitsToUint(x) * 2u - 0x8effe000u;
  leastExcess = min(min(leastExcess, min(excess.x, excess.y)), min(excess.z, excess.w));
  return x;
}

uvec4 unpackShorts(uvec2 words) { return (words.xxyy >> uvec4(0, 16, 0, 16)) & 0xffffu; }

uvec2 packShorts(uvec4 lanes) { return (lanes.xz & 0xffffu) | (lanes.yw << 16); }

uvec4 unpackBytes(uint word) { return (uvec4(word) >> uvec4(0, 8, 16, 24)) & 0xffu; }

uint packBytes(uvec4 lanes) {
  uvec4 placed = (lanes & 0xffu) << uvec4(0, 8, 16, 24);
  return placed.x | placed.y | placed.z | placed.w;
}

// The batch, the first row and the first column of this workgroup's tile of a product.
ivec3 originOfTile() {
  int tilesM = (ROWS_END - ROWS_BEGIN + TILE_M - 1) / TILE_M;
  int tilesN = (COLUMNS_END - COLUMNS_BEGIN + TILE_N - 1) / TILE_N;
  return ivec3(BATCH_BEGIN + WORKGROUP / (tilesM * tilesN), ROWS_BEGIN + WORKGROUP / tilesN % tilesM * TILE_M,
               COLUMNS_BEGIN + WORKGROUP % tilesN * TILE_N);
}

// The line, and the position on it, of an invocation's item in its `turn`, when the workgroup deals
// out lines of `width` items. Spelled so that drivers see what the turns have in common.
ivec2 placeOf(int turn, int width) {
  uint item = uint(THREADS % width == 0 ? THREAD : THREAD + turn * THREADS);
  return ivec2(int(item / width) + (THREADS % width == 0 ? turn * (THREADS / width) : 0), item % width);
}
