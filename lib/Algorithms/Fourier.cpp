// A length with small factors is transformed by a matrix product for each. Any other, and one that
// depends on the call, becomes a convolution of a power-of-two length, after Bluestein.
#include "Families.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

namespace pumice::algorithms {
namespace {

/// The most points of one matrix, and the base-2 logarithms of the widest passes to offer.
constexpr int64_t kLargestMatrix = 512;
constexpr std::array<int64_t, 2> kPassBits = {4, 5};
constexpr int64_t kLongestTransform = int64_t{1} << 28;

// Signals are tensors whose last axis holds the real part, and the imaginary one if there is any.

/// What part `from` of a number adds to part `to` when it is turned by `share` of a circle.
Scalar rotation(Scalar share, bool isInverse, Expr from, Expr to) {
  Scalar angle = share * ((isInverse ? 2 : -2) * std::numbers::pi);
  // The sign of a zero imaginary part decides between the angles pi and -pi, so it must be exact.
  Scalar sine = select(isEqual(share, 0.5) | isEqual(share, 0), 0, sin(angle));
  return select(holds(isEqual(from, to)), cos(angle), select(holds(isLess(from, to)), sine, -sine));
}

Scalar shareOf(Expr turns, Expr length, DType dtype) {
  return Scalar::of(mod(turns, length), dtype) / Scalar::of(length, dtype);
}

/// Part `to` of a product of complex numbers, each given by its parts.
Scalar productPart(const std::function<Scalar(Expr)> &a, const std::function<Scalar(Expr)> &b,
                   Expr to) {
  return select(holds(isEqual(to, 0)), a(0) * b(0) - a(1) * b(1), a(0) * b(1) + a(1) * b(0));
}

Tensor byOneMatrix(Builder &b, const Tensor &signal, size_t axis, bool isInverse, Expr count) {
  size_t last = signal.rank() - 1;
  Expr length = signal.size(axis);
  Shape inner{signal.size(last), length};
  Tensor matrix = b.map(joined({count, 2}, inner), signal.dtype(), [&](const Index &at) {
    return rotation(shareOf(at[0] * at[3], length, signal.dtype()), isInverse, at[2], at[1]);
  });
  return b.contract(
      replaced(replaced(signal.shape(), axis, count), last, 2), signal.dtype(), inner,
      [&](const Index &at, const Index &term) {
        return signal(replaced(replaced(at, axis, term[1]), last, term[0]));
      },
      [&](const Index &at, const Index &term) {
        return matrix(joined({at[axis], at[last]}, term));
      });
}

/// The factor at which a length is parted, or 1.
int64_t gridRows(int64_t length, int64_t largest) {
  int64_t rows = 1;
  for (int64_t factor = 2; length > largest && factor * factor <= length; ++factor)
    if (length % factor == 0)
      rows = factor;
  return rows;
}

std::vector<int64_t> matrixSizes(int64_t length, int64_t largest) {
  int64_t rows = gridRows(length, largest);
  if (rows == 1)
    return {length};
  std::vector<int64_t> sizes = matrixSizes(rows, largest);
  std::ranges::copy(matrixSizes(length / rows, largest), std::back_inserter(sizes));
  return sizes;
}

/// Cooley and Tukey's split of one transform into those of a grid's columns and rows.
Tensor byMatrices(Builder &b, const Tensor &signal, size_t axis, bool isInverse, Expr count,
                  int64_t largest) {
  int64_t length = signal.size(axis).constant().value_or(0), rows = gridRows(length, largest);
  if (rows == 1)
    return byOneMatrix(b, signal, axis, isInverse, count);
  int64_t columns = length / rows;
  DType dtype = signal.dtype();
  Tensor grid = b.map(
      inserted(replaced(signal.shape(), axis, columns), axis, rows), dtype, [&](const Index &at) {
        return signal(replaced(erased(at, axis), axis, at[axis] * columns + at[axis + 1]));
      });
  Tensor half = byMatrices(b, grid, axis, isInverse, rows, largest);
  size_t last = half.rank() - 1;
  Tensor turned = b.map(half.shape(), dtype, [&](const Index &at) {
    Scalar share = shareOf(at[axis] * at[axis + 1], length, dtype);
    auto term = [&](int part) {
      return half(replaced(at, last, part)) * rotation(share, isInverse, part, at[last]);
    };
    return term(0) + term(1);
  });
  Tensor whole = byMatrices(b, turned, axis + 1, isInverse, ceilDiv(count, rows), largest);
  return b.map(replaced(erased(whole.shape(), axis), axis, count), dtype, [&](const Index &at) {
    return whole(inserted(replaced(at, axis, floorDiv(at[axis], rows)), axis, mod(at[axis], rows)));
  });
}

/// A power of two that depends on the call, as the product of a fixed number of radices.
struct PaddedLength {
  std::vector<Expr> radices;
  Expr length;
};

Expr boundedPowerOfTwo(Expr exponent, int64_t mostBits) {
  return max(min(Expr::apply(ExprKind::Pow, {2, max(exponent, 0)}), int64_t{1} << mostBits), 1);
}

int64_t bitsFor(int64_t length) { return std::bit_width(static_cast<uint64_t>(2 * length - 2)); }

PaddedLength padFor(Expr length, int64_t passBits) {
  int64_t mostBits = bitsFor(std::min(upperBound(length).value_or(INT64_MAX), kLongestTransform));
  int64_t passes = std::max<int64_t>((mostBits + passBits - 1) / passBits, 1);
  Expr bits = 0;
  for (int64_t bit = 0; bit < mostBits; ++bit)
    bits += isLess(int64_t{1} << bit, 2 * length - 1);
  PaddedLength padded{.length = boundedPowerOfTwo(bits, mostBits)};
  for (int64_t pass = 0; pass < passes; ++pass)
    padded.radices.push_back(boundedPowerOfTwo(floorDiv(bits + pass, passes), passBits));
  return padded;
}

/// Stockham's forward transform of [rows, 2, length], which leaves the frequencies in order.
/// `circle` holds the parts of each of the `length` roots of unity.
Tensor byPasses(Builder &b, Tensor signal, const Tensor &circle, const PaddedLength &padded) {
  Expr length = padded.length, done = 1;
  for (Expr radix : padded.radices) {
    Expr span = max(min(done * radix, length), 1), stride = floorDiv(length, radix);
    signal =
        b.reduce(Combine::Sum, signal.shape(), signal.dtype(), {radix},
                 [&](const Index &at, const Index &term) {
                   Expr from = floorDiv(at[2], span) * done + mod(at[2], done) + term[0] * stride;
                   // Through integers that wrap, since only the low bits count.
                   Scalar turns = Scalar::of(at[2], DType::I32) * Scalar::of(term[0], DType::I32) *
                                  Scalar::of(floorDiv(length, span), DType::I32);
                   Expr root = indirectIndex(turns & Scalar::of(length - 1, DType::I32), length);
                   return productPart([&](Expr part) { return signal({at[0], part, from}); },
                                      [&](Expr part) { return circle({root, part}); }, at[1]);
                 });
    done = span;
  }
  return signal;
}

/// The same where each radix is 1 or 2, which takes the fewest operations. Between passes the shape
/// is [2, frequencies so far, all else], so that the CPU reads runs and never single elements.
Tensor byPairs(Builder &b, const Tensor &signal, const Tensor &circle, const PaddedLength &padded) {
  Expr rows = signal.size(0), length = padded.length, done = 1;
  DType dtype = signal.dtype();
  Tensor work = b.map({2, 1, length * rows}, dtype, [&](const Index &at) {
    return signal({mod(at[2], rows), at[0], floorDiv(at[2], rows)});
  });
  for (Expr radix : padded.radices) {
    Expr span = max(min(done * radix, length), 1), left = floorDiv(length, span);
    work = b.map({2, span, left * rows}, dtype, [&](const Index &at) {
      Expr from = mod(at[1], done), across = at[2] + (radix - 1) * left * rows;
      Scalar own = work({at[0], from, at[2]});
      Scalar crossed = work({1 - at[0], from, across}) * circle({at[1] * left, 1});
      Scalar turned = work({at[0], from, across}) * circle({at[1] * left, 0}) +
                      Scalar::of(2 * at[0] - 1, own.type()) * crossed;
      return select(holds(isEqual(radix, 1)), own, own + turned);
    });
    done = span;
  }
  return b.map(signal.shape(), dtype, [&](const Index &at) { return work({at[1], at[2], at[0]}); });
}

Tensor byChirps(Builder &b, const Tensor &signal, size_t axis, bool isInverse, Expr count,
                int64_t passBits) {
  DType dtype = signal.dtype();
  Expr length = signal.size(axis);
  b.guard(isAtMost(length, kLongestTransform), "a Fourier transform takes at most 2^28 samples");
  PaddedLength padded = padFor(length, passBits);
  size_t last = signal.rank() - 1;
  Shape rows = erased(erased(signal.shape(), last), axis);
  Expr rowCount = product(rows);
  Tensor circle = b.map({padded.length, 2}, dtype, [&](const Index &at) {
    return rotation(Scalar::of(at[0], dtype) / Scalar::of(padded.length, dtype), false, 0, at[1]);
  });
  Tensor chirp = b.map({2, length}, dtype, [&](const Index &at) {
    Scalar position = Scalar::of(at[1], DType::I64), period = Scalar::of(2 * length, DType::I64);
    return rotation(cast(position * position % period, dtype) / cast(period, dtype), isInverse, 0,
                    at[0]);
  });

  // The filter travels as one more row.
  Tensor waves = b.map({rowCount + 1, 2, padded.length}, dtype, [&](const Index &at) {
    Index place = inserted(delinearize(at[0], rows), axis, at[2]);
    Scalar chirped =
        productPart([&](Expr part) { return signal.loadOrZero(joined(place, {part})); },
                    [&](Expr part) { return chirp.loadOrZero({part, at[2]}); }, at[1]);
    Scalar mirrored = chirp.loadOrZero({at[1], min(at[2], padded.length - at[2])});
    return select(holds(isLess(at[0], rowCount)), chirped,
                  select(holds(isEqual(at[1], 0)), mirrored, -mirrored));
  });
  auto transform = [&](const Tensor &lines) {
    return passBits == 1 ? byPairs(b, lines, circle, padded) : byPasses(b, lines, circle, padded);
  };
  Tensor spectra = transform(waves);
  // The inverse is the forward transform with the parts exchanged, before and after. With the same
  // shape, its passes share their kernels with the first.
  Tensor filtered = b.map(spectra.shape(), dtype, [&](const Index &at) {
    return productPart([&](Expr part) { return spectra({at[0], part, at[2]}); },
                       [&](Expr part) { return spectra({rowCount, part, at[2]}); }, 1 - at[1]) /
           Scalar::of(padded.length, dtype);
  });
  Tensor convolved = transform(filtered);
  return b.map(
      replaced(replaced(signal.shape(), axis, count), last, 2), dtype, [&](const Index &at) {
        Expr row = linearize(erased(erased(at, last), axis), rows);
        Scalar result = productPart([&](Expr part) { return convolved({row, 1 - part, at[axis]}); },
                                    [&](Expr part) { return chirp({part, at[axis]}); }, at[last]);
        // These are zero for a real signal, and their sign decides between the angles pi and -pi.
        Expr isSelfConjugate = either(isEqual(at[axis], 0), isEqual(2 * at[axis], length));
        return select(holds(both(isEqual(at[last] * signal.size(last), 1), isSelfConjugate)), 0,
                      result);
      });
}

Tensor signalOf(Builder &b, const Value &whole) {
  const auto &fourier = whole.get<prim::Fourier>();
  bool isReal = fourier.imaginary.constant() == 0;
  Shape shape = replaced(whole.extents(), whole.rank() - 1, isReal ? 1 : 2);
  return b.map(shape, fourier.real.type(), [&](const Index &at) {
    return select(holds(isEqual(at.back(), 0)), fourier.real, fourier.imaginary);
  });
}

} // namespace

Offers offersFor(const Job &job, const prim::Fourier &fourier) {
  const Value &whole = job.value;
  Expr count = whole.shape[fourier.axis];
  int64_t length = std::max<int64_t>(fearedLength(fourier.length), 1);
  double rows = likelyCount(erased(whole.shape, fourier.axis)) / 2;
  double samples = rows * static_cast<double>(length);
  Offers offers{concat("fourier ", std::llround(rows), "x", length)};
  std::vector<int64_t> earlier;
  for (int64_t largest : {kLargestMatrix, kLargestMatrix / 16}) {
    std::vector<int64_t> sizes =
        fourier.length.constant() ? matrixSizes(length, largest) : std::vector<int64_t>{length};
    if (std::ranges::max(sizes) > kLargestMatrix || sizes == earlier)
      continue;
    double cycles = -job.rates.dispatch;
    for (int64_t size : sizes)
      cycles +=
          2 * job.rates.dispatch + job.streaming(16 * samples) +
          4 * samples * static_cast<double>(size) /
              (job.rates.floatProducts.products * static_cast<double>(job.target.computeUnits));
    offers.legal.push_back(
        {{{"matrices", {{"largest", largest}}}, cycles}, [&, count, largest](Builder &b) {
           return byMatrices(b, signalOf(b, whole), fourier.axis, fourier.isInverse, count,
                             largest);
         }});
    earlier = sizes;
  }
  // A pass costs the CPU no dispatch, so the narrowest are fastest there.
  for (int64_t bits :
       whole.onCpu ? std::vector<int64_t>{1} : std::vector(kPassBits.begin(), kPassBits.end())) {
    double passes = 2 * static_cast<double>(padFor(fourier.length, bits).radices.size());
    double pass = job.rates.dispatch + job.streaming(12 * samples * std::exp2(bits) / 4);
    offers.legal.push_back(
        {{{"chirps", {{"bits", bits}}}, (passes + 3) * pass}, [&, count, bits](Builder &b) {
           return byChirps(b, signalOf(b, whole), fourier.axis, fourier.isInverse, count, bits);
         }});
  }
  return offers;
}

} // namespace pumice::algorithms
