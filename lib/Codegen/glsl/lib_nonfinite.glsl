// Infinities and NaNs. Unless a shader can ask to keep them (KEEPS_INFINITIES), a driver may assume
// that there are none, and turn !(a < b) into a >= b. There, whatever chooses by a float tests bits.

// Drivers may assume that no operand is infinite and no result a NaN, and drop the abs from
// abs(-inf - x).
float hidden(const uint bits) { return uintBitsToFloat(hiddenBits(bits)); }

float infinity() { return hidden(0x7f800000u); }

float notANumber() { return hidden(0x7fc00000u); }

bool isFinite(float x) { return (floatBitsToUint(x) & 0x7fffffffu) < 0x7f800000u; }

bool hasSignBit(float x) { return floatBitsToInt(x) < 0; }

// With a constant mask, LLVM 22 mixes up the operands of a choice between this and x or from on
// AVX-512, which lavapipe uses.
float copySign(float x, float from) {
  uint mask = hiddenBits(0x80000000u);
  return uintBitsToFloat(floatBitsToUint(x) & ~mask | floatBitsToUint(from) & mask);
}

// An integer that is ordered as the floats are, with one zero.
int rankOf(float x) { return hasSignBit(x) ? int(0x80000000u) - floatBitsToInt(x) : floatBitsToInt(x); }

#if KEEPS_INFINITIES
#define isEqual(a, b) ((a) == (b))
#else
bool isEqual(float a, float b) { return all(bvec2(rankOf(a) == rankOf(b), !isNan(b))); }
#endif

#if KEEPS_INFINITIES
#define isLess(a, b) ((a) < (b))
#else
bool isLess(float a, float b) { return all(bvec3(rankOf(a) < rankOf(b), !isNan(a), !isNan(b))); }
#endif

#if KEEPS_INFINITIES
#define isAtMost(a, b) ((a) <= (b))
#else
bool isAtMost(float a, float b) { return all(bvec3(rankOf(a) <= rankOf(b), !isNan(a), !isNan(b))); }
#endif

// These two may pass over a NaN. The bits of two negative floats are ordered the other way round;
// beside a constant that is not negative, one instruction remains.
#if KEEPS_INFINITIES
#define smallerOf(a, b) min(a, b)
#else
float smallerOf(float a, float b) {
  int x = floatBitsToInt(a), y = floatBitsToInt(b);
  return intBitsToFloat(mix(min(x, y), max(x, y), (x & y) < 0));
}
#endif

#if KEEPS_INFINITIES
#define largerOf(a, b) max(a, b)
#else
float largerOf(float a, float b) {
  int x = floatBitsToInt(a), y = floatBitsToInt(b);
  return intBitsToFloat(mix(max(x, y), min(x, y), (x & y) < 0));
}
#endif

float largestLane(vec4 x) { return largerOf(largerOf(x.x, x.y), largerOf(x.z, x.w)); }

float minimum(float a, float b) { return isNan(a) ? a : isNan(b) ? b : smallerOf(a, b); }

float maximum(float a, float b) { return isNan(a) ? a : isNan(b) ? b : largerOf(a, b); }

#if KEEPS_INFINITIES
#define magnitudeOf(x) abs(x)
#else
float magnitudeOf(float x) { return uintBitsToFloat(floatBitsToUint(x) & 0x7fffffffu); }
#endif

// `result` is that of a function which leaves infinities and NaNs as they are.
#if KEEPS_INFINITIES
#define ifFinite(x, result) (result)
#else
float ifFinite(float x, float result) { return isFinite(x) ? result : x; }
#endif

// A masked score must weigh exactly nothing.
#if KEEPS_INFINITIES
#define exponential(x) exp(x)
#else
float exponential(float x) { return mix(ifFinite(x, exp(x)), 0.0, floatBitsToUint(x) == 0xff800000u); }
vec4 exponential(vec4 x) { return vec4(exponential(x.x), exponential(x.y), exponential(x.z), exponential(x.w)); }
#endif

// x * 0 and x - x, which drivers would fold to 0.
float zeroOrNan(float x) { return isFinite(x) ? copySign(0.0, x) : notANumber(); }
