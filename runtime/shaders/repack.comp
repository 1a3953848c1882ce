#version 450
// Moves a tensor between two arrangements: rows with gaps, or the texels of a picture. An invocation
// owns whole words of the destination. The structures are those of Repacker.h.

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer From { uint source[]; };
layout(binding = 1) writeonly buffer To { uint destination[]; };

struct Side {
  uint elementSize, used, pitch, planeSize, isBgr, alpha;
};
layout(push_constant) uniform Launch { Side from, to; uint rowCount; };

uint placeOf(uint column, uint isBgr) { return isBgr != 0u && column < 3u ? 2u - column : column; }

// The bits of the tensor's element at this row-major position.
uint load(uint position) {
  uint row = from.planeSize != 0u ? position % from.planeSize : position / from.used;
  uint column = from.planeSize != 0u ? position / from.planeSize : position % from.used;
  uint at = (row * from.pitch + placeOf(column, from.isBgr)) * from.elementSize;
  uint word = source[at / 4u] >> (at % 4u * 8u);
  return from.elementSize == 4u ? word : word & ((1u << (from.elementSize * 8u)) - 1u);
}

// Between a byte that stands for 0 to 1, a half and a float.
uint convert(uint bits) {
  if (from.elementSize == to.elementSize)
    return bits;
  float value = from.elementSize == 1u   ? float(bits) / 255.0
                : from.elementSize == 2u ? unpackHalf2x16(bits).x
                                         : uintBitsToFloat(bits);
  if (to.elementSize != 1u)
    return to.elementSize == 2u ? packHalf2x16(vec2(value, 0.0)) : floatBitsToUint(value);
  // As integers, the negative floats and the NaNs lie above infinity.
  uint raw = floatBitsToUint(value);
  return raw > 0x7f800000u ? 0u : uint(uintBitsToFloat(min(raw, 0x3f800000u)) * 255.0 + 0.5);
}

uint elementAt(uint place) {
  uint row = place / to.pitch, column = placeOf(place % to.pitch, to.isBgr);
  if (row >= rowCount || column >= to.used)
    return column == 3u ? to.alpha : 0u;
  return convert(load(to.planeSize != 0u ? column * to.planeSize + row : row * to.used + column));
}

void main() {
  uint perWord = 4u / to.elementSize, words = (rowCount * to.pitch + perWord - 1u) / perWord;
  for (uint at = gl_GlobalInvocationID.x; at < words; at += gl_NumWorkGroups.x * gl_WorkGroupSize.x) {
    uint word = 0u;
    for (uint lane = 0u; lane < perWord; ++lane)
      word |= elementAt(at * perWord + lane) << (lane * to.elementSize * 8u);
    destination[at] = word;
  }
}
