// Float functions with C's results. Vulkan's own are undefined or coarse on part of their domain.

// target - a * b, without rounding the product. An fma need not be fused.
float residual(float target, float a, float b) {
  float aHigh = uintBitsToFloat(floatBitsToUint(a) & 0xfffff000u);
  float bHigh = uintBitsToFloat(floatBitsToUint(b) & 0xfffff000u);
  precise float aLow = minus(a, aHigh), bLow = minus(b, bHigh);
  precise float rest = minus(minus(minus(minus(target, aHigh * bHigh), aHigh * bLow), aLow * bHigh), aLow * bLow);
  return rest;
}

// A device's quotient may be 2.5 ulp off, which a floor after it would turn into a whole unit.
float divideExactly(float a, float b) {
  precise float scale = abs(b) > 1e37 ? 0.0625 : 1.0, top = times(a, scale), bottom = times(b, scale);
  precise float quotient = top / bottom;
  precise float corrected = plus(quotient, residual(top, quotient, bottom) / bottom);
  return isFinite(corrected) && quotient != 0.0 ? corrected : quotient;
}

float squareRoot(float x) {
  if (!isFinite(x) || x <= 0.0)
    return isLess(x, 0.0) ? notANumber() : x;
  precise float root = sqrt(x);
  precise float corrected = plus(root, residual(x, root, root) / (root + root));
  return isFinite(corrected) ? corrected : root;
}

float reciprocalRoot(float x) {
  if (!isFinite(x))
    return isLess(0.0, x) ? 0.0 : notANumber();
  return x < 0.0 ? notANumber() : x == 0.0 ? copySign(infinity(), x) : inversesqrt(x);
}

// Exact, as long division of the significands.
float floatRemainder(float a, float b) {
  uint top = floatBitsToUint(a) & 0x7fffffffu, bottom = floatBitsToUint(b) & 0x7fffffffu;
  if (!isFinite(a) || isNan(b) || bottom == 0u)
    return notANumber();
  if (top < bottom)
    return a;
  int exponent = max(int(bottom >> 23), 1), steps = max(int(top >> 23), 1) - exponent;
  uint divisor = bottom - (uint(exponent - 1) << 23);
  uint rest = (top - (uint(exponent + steps - 1) << 23)) % divisor;
  for (; steps > 0; steps -= 8)
    rest = (rest << min(steps, 8)) % divisor;
  precise float value = times(times(float(rest), 1.1920928955078125e-7), uintBitsToFloat(uint(exponent) << 23));
  return copySign(value, a);
}

// log(2^exponent * (1 + f)), from log(1 + f) = 2 atanh(f / (2 + f)).
float logOfParts(float exponent, float f) {
  precise float s = f / (2.0 + f), z = s * s, halfSquare = 0.5 * f * f;
  precise float tail = z * (2.0 / 3.0 + z * (2.0 / 5.0 + z * (2.0 / 7.0 + z * (2.0 / 9.0 + z * (2.0 / 11.0)))));
  precise float rest = s * (halfSquare + tail) + exponent * 1.42860682e-6;
  precise float result = plus(exponent * 0.693145751953125, minus(f, minus(halfSquare, rest)));
  return result;
}

float logarithm(float x) {
  if (!isFinite(x) || x <= 0.0)
    return isLess(x, 0.0) ? notANumber() : isEqual(x, 0.0) ? -infinity() : x;
  bool subnormal = x < 1.17549435e-38;
  // Offset so that the significand comes out in [sqrt(1/2), sqrt(2)).
  int bits = floatBitsToInt(subnormal ? x * 16777216.0 : x) - 0x3f3504f3;
  precise float f = minus(intBitsToFloat((bits & 0x7fffff) + 0x3f3504f3), 1.0);
  return logOfParts(float((bits >> 23) - (subnormal ? 24 : 0)), f);
}

float logOfOnePlus(float x) {
  return isFinite(x) && x > -0.29 && x < 0.41 ? logOfParts(0.0, x) : logarithm(1.0 + x);
}

float expMinusOne(float x) {
  float series = x * (1.0 + x * (1.0 / 2.0 + x * (1.0 / 6.0 + x * (1.0 / 24.0 + x * (1.0 / 120.0 +
                 x * (1.0 / 720.0 + x * (1.0 / 5040.0)))))));
  return isLess(abs(x), 0.35) ? series : exponential(x) - 1.0;
}

float hyperbolicTangent(float x) {
  float grown = expMinusOne(2.0 * smallerOf(abs(x), 10.0));
  return isNan(x) ? x : isLess(9.1, abs(x)) ? copySign(1.0, x) : copySign(grown / (grown + 2.0), x);
}

// The polynomial is a least-squares fit of log(erfc(x) / t) + x^2 on [0, 10.1], good to 2.2e-7.
float errorComplement(float x) {
  float t = 1.0 / (1.0 + 0.5 * abs(x));
  float fit = -1.26547074 + t * (0.999162948 + t * (0.381444021 + t * (0.0627357688 + t * (-0.0916484078 +
              t * (0.114470885 + t * (-0.956247449 + t * (1.37072441 + t * (-0.779720971 + t * 0.164549752))))))));
  float tail = t * exponential(fit - x * x);
  return hasSignBit(x) ? 2.0 - tail : tail;
}

float errorFunction(float x) {
  float z = x * x;
  float series = x * (1.12837917 + z * (-0.376126389 + z * (0.112837917 + z * (-0.0268661706 + z * 0.00522397763))));
  return isLess(abs(x), 0.4) ? series : copySign(1.0 - errorComplement(abs(x)), x);
}

// GELU's factor, at a third of the cost. The polynomial fits -log2(erfc(x)), to 8e-8 of the result.
float onePlusErrorFunction(float x) {
  float a = abs(x);
  float tail = exp2(-a * (1.6279099 + a * (0.918396533 + a * (0.148580284 + a * (-0.0284787015 +
               a * (0.00104034485 + a * (0.00132238172 + a * (-0.000392717333 + a * 3.87988106e-5))))))));
  return isLess(x, 0.0) ? tail : 2.0 - tail;
}

float power(float base, float exponent) {
  if (isFinite(exponent) && exponent == 0.0 || isFinite(base) && base == 1.0)
    return 1.0;
  if (isNan(base) || isNan(exponent))
    return notANumber();
  bool whole = isEqual(ifFinite(exponent, floor(exponent)), exponent);
  bool odd = whole && isFinite(exponent) && fract(exponent * 0.5) != 0.0;
  float magnitude = abs(base), result = 1.0;
  if (base < 0.0 && !whole && isFinite(base))
    return notANumber();
  if (magnitude == 0.0 || !isFinite(base) || !isFinite(exponent)) {
    result = isEqual(magnitude, 1.0) ? 1.0 : isLess(1.0, magnitude) == isLess(0.0, exponent) ? infinity() : 0.0;
  } else if (whole && abs(exponent) <= 64.0) {
    for (uint bits = uint(abs(exponent)); bits != 0u; bits >>= 1, magnitude *= magnitude)
      result *= (bits & 1u) != 0u ? magnitude : 1.0;
    result = exponent < 0.0 ? divideExactly(1.0, result) : result;
  } else {
    result = exponent == 0.5 ? squareRoot(magnitude) : exp(exponent * logarithm(magnitude));
  }
  return odd ? copySign(result, base) : result;
}

// |x| as a whole number of quarter turns and an angle within an eighth of a turn. It multiplies the
// significand by just those bits of 2/pi that matter at its exponent, so it holds for any x.
float reduceAngle(float x, out int quarters) {
  const uint twoOverPi[8] = uint[](0u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u, 0xdb629599u,
                                   0x3c439041u, 0xfe5163abu);
  quarters = 0;
  if (abs(x) < 0.785398163 || !isFinite(x))
    return isFinite(x) ? abs(x) : notANumber();
  uint bits = floatBitsToUint(x), significand = bits & 0x7fffffu | 0x800000u;
  uint skipped = ((bits >> 23) & 0xffu) - 120u, word = skipped >> 5, by = skipped & 31u;
  uvec3 upper = uvec3(twoOverPi[word], twoOverPi[word + 1u], twoOverPi[word + 2u]);
  uvec3 window = upper << by | (uvec3(upper.yz, twoOverPi[word + 3u]) >> 1) >> (31u - by);
  uvec3 high, low;
  umulExtended(uvec3(significand), window, high, low);
  uint bottom = low.y + high.z, top = low.x + high.y + uint(bottom < low.y);
  quarters = int((top + 0x20000000u) >> 30);
  int fraction = int(top << 2 | bottom >> 30);
  return (float(fraction) + float(bottom << 2) * 2.3283064365386963e-10) * 3.6572951981678992e-10;
}

float sineOfReduced(float angle, int quarters) {
  float z = angle * angle;
  float near = angle + angle * z * (-1.0 / 6.0 + z * (1.0 / 120.0 + z * (-1.0 / 5040.0 + z * (1.0 / 362880.0))));
  float far = 1.0 + z * (-1.0 / 2.0 + z * (1.0 / 24.0 + z * (-1.0 / 720.0 + z * (1.0 / 40320.0 - z / 3628800.0))));
  float value = (quarters & 1) == 0 ? near : far;
  return (quarters & 2) == 0 ? value : -value;
}

float sine(float x) {
  int quarters;
  float angle = reduceAngle(x, quarters), value = sineOfReduced(angle, quarters);
  return hasSignBit(x) ? -value : value;
}

float cosine(float x) {
  int quarters;
  float angle = reduceAngle(x, quarters);
  return sineOfReduced(angle, quarters + 1);
}

float tangent(float x) { return sine(x) / cosine(x); }

float arcTangent(float y, float x) {
  if (isNan(x) || isNan(y))
    return notANumber();
  float small = smallerOf(abs(x), abs(y)), large = largerOf(abs(x), abs(y));
  float ratio = isEqual(large, 0.0) ? 0.0 : isEqual(small, large) ? 1.0 : divideExactly(small, large);
  // Past tan(pi/8), measure from the diagonal so that the series converges quickly.
  bool diagonal = ratio > 0.414213562;
  float t = diagonal ? (ratio - 1.0) / (ratio + 1.0) : ratio, z = t * t;
  float angle = t - t * z * (1.0 / 3.0 - z * (1.0 / 5.0 - z * (1.0 / 7.0 - z * (1.0 / 9.0 - z * (1.0 / 11.0 -
                z * (1.0 / 13.0 - z * (1.0 / 15.0 - z / 17.0)))))));
  angle += diagonal ? 0.785398163 : 0.0;
  angle = isLess(abs(x), abs(y)) ? 1.57079633 - angle : angle;
  return copySign(hasSignBit(x) ? 3.14159265 - angle : angle, y);
}
