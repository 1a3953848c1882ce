// 32-bit integers. GLSL leaves division by zero, % of a negative and long shifts undefined.

int divide32(int a, int b) {
  int quotient = int(uint(abs(a)) / max(uint(abs(b)), 1u));
  return b == 0 ? 0 : (a ^ b) < 0 ? -quotient : quotient;
}

int remainder32(int a, int b) { return b == 0 ? 0 : a - divide32(a, b) * b; }

int floorDivide(int a, int b) {
  int quotient = divide32(a, b);
  return (a ^ b) < 0 && quotient * b != a ? quotient - 1 : quotient;
}

int shiftLeft32(int a, int count) { return uint(count) < 32u ? a << count : 0; }

int shiftRight32(int a, int count) { return a >> min(uint(count), 31u); }

// 64-bit integers as (low, high) words, so that they are exact on every device.

uvec2 widen(int a) { return uvec2(a, a >> 31); }

bool isNegative64(uvec2 a) { return int(a.y) < 0; }

uvec2 add64(uvec2 a, uvec2 b) {
  uint low = a.x + b.x;
  return uvec2(low, a.y + b.y + uint(low < a.x));
}

uvec2 subtract64(uvec2 a, uvec2 b) { return uvec2(a.x - b.x, a.y - b.y - uint(a.x < b.x)); }

uvec2 negate64(uvec2 a) { return subtract64(uvec2(0), a); }

uvec2 abs64(uvec2 a) { return isNegative64(a) ? negate64(a) : a; }

uvec2 multiply64(uvec2 a, uvec2 b) {
  uint high, low;
  umulExtended(a.x, b.x, high, low);
  return uvec2(low, high + a.x * b.y + a.y * b.x);
}

bool less64(uvec2 a, uvec2 b) { return a.y == b.y ? a.x < b.x : int(a.y) < int(b.y); }

uvec2 shiftLeft64(uvec2 a, uvec2 count) {
  if (count.y != 0u || count.x > 63u)
    return uvec2(0);
  uint by = count.x & 31u;
  return count.x > 31u ? uvec2(0, a.x << by) : uvec2(a.x << by, a.y << by | (a.x >> 1) >> (31u - by));
}

uvec2 shiftRight64(uvec2 a, uvec2 count) {
  uint total = count.y != 0u ? 63u : min(count.x, 63u), by = total & 31u;
  int high = int(a.y);
  return total > 31u ? uvec2(high >> by, high >> 31) : uvec2(a.x >> by | (a.y << 1) << (31u - by), high >> by);
}

uvec2 divide64(uvec2 a, uvec2 b) {
  uvec2 rest = abs64(a), divisor = abs64(b), quotient = uvec2(0);
  if (divisor == uvec2(0))
    return divisor;
  if ((rest.y | divisor.y) == 0u) {
    quotient.x = rest.x / divisor.x;
  } else {
    // Long division: the dividend's bits leave `quotient` at the top as the answer's come in.
    quotient = rest;
    rest = uvec2(0);
    for (int bit = 0; bit < 64; ++bit) {
      rest = uvec2(rest.x << 1 | quotient.y >> 31, rest.y << 1 | rest.x >> 31);
      bool fits = rest.y == divisor.y ? rest.x >= divisor.x : rest.y > divisor.y;
      quotient = uvec2(quotient.x << 1 | uint(fits), quotient.y << 1 | quotient.x >> 31);
      rest = fits ? subtract64(rest, divisor) : rest;
    }
  }
  return isNegative64(a ^ b) ? negate64(quotient) : quotient;
}

uvec2 remainder64(uvec2 a, uvec2 b) {
  return b == uvec2(0) ? b : subtract64(a, multiply64(divide64(a, b), b));
}

uvec2 floorDivide64(uvec2 a, uvec2 b) {
  uvec2 quotient = divide64(a, b);
  return isNegative64(a ^ b) && multiply64(quotient, b) != a ? subtract64(quotient, uvec2(1, 0)) : quotient;
}

uvec2 modulo64(uvec2 a, uvec2 b) { return subtract64(a, multiply64(floorDivide64(a, b), b)); }

// Rounds once: the bits that do not fit a word only say whether any of them was set.
float toFloat64(uvec2 a) {
  uvec2 magnitude = abs64(a);
  int spill = findMSB(magnitude.y) + 1;
  uint top = magnitude.x;
  if (spill > 0)
    top = magnitude.y << (32 - spill) | (magnitude.x >> 1) >> (spill - 1) |
          uint(magnitude.x << (32 - spill) != 0u);
  float value = float(top) * uintBitsToFloat(uint(127 + spill) << 23);
  return isNegative64(a) ? -value : value;
}

// Out of range, and for a NaN, these give the lowest integer, as PyTorch does on x86.
uvec2 truncateTo64(float x) {
  uint bits = floatBitsToUint(x), exponent = (bits >> 23) & 0xffu;
  if (exponent < 158u)
    return widen(int(x));
  if (exponent > 189u)
    return uvec2(0, 0x80000000u);
  uvec2 magnitude = shiftLeft64(uvec2(bits & 0x7fffffu | 0x800000u, 0), uvec2(exponent - 150u, 0));
  return x < 0.0 ? negate64(magnitude) : magnitude;
}

int truncateTo32(float x) {
  return (floatBitsToUint(x) & 0x7fffffffu) < 0x4f000000u ? int(x) : int(0x80000000u);
}

int clampIndex64(uvec2 position, int extent) {
  if (isNegative64(position))
    return 0;
  int last = max(extent - 1, 0);
  return position.y != 0u ? last : int(min(position.x, uint(last)));
}
