// Arithmetic that a driver may not rearrange. Its result goes to a `precise` variable. Where that is slow,
// each operation is an fma with a 1 or a 0 that the driver cannot know, which rounds just the same.

// A constant that the driver cannot see, since no grid is ever that deep.
uint hiddenBits(uint bits) { return bits ^ uint(gl_NumWorkGroups.z == 65535u); }

float unknown(float x) { return uintBitsToFloat(hiddenBits(floatBitsToUint(x))); }

#if AVOIDS_PRECISE
float plus(float a, float b) { return fma(a, unknown(1.0), b); }
vec4 plus(vec4 a, vec4 b) { return fma(a, vec4(unknown(1.0)), b); }
#else
#define plus(a, b) ((a) + (b))
#endif

#if AVOIDS_PRECISE
float minus(float a, float b) { return fma(b, unknown(-1.0), a); }
vec4 minus(vec4 a, vec4 b) { return fma(b, vec4(unknown(-1.0)), a); }
#else
#define minus(a, b) ((a) - (b))
#endif

#if AVOIDS_PRECISE
float times(float a, float b) { return fma(a, b, unknown(uintBitsToFloat(0x80000000u))); }
#else
#define times(a, b) ((a) * (b))
#endif
