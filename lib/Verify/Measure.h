#pragma once

#include "pumice/Verify/Verify.h"

namespace pumice {

struct Allowance {
  /// Floats may be off by this share of the reference's largest finite magnitude.
  double tolerance = 0;
  /// Integers must be equal, unless they were rounded from such floats. Then up to half of them
  /// may be one step further off.
  bool isRounded = false;
  /// A hugely negative element may be any other such.
  bool allowsMasks = false;
};

Deviation measureDeviation(const pumice_value &actual, const pumice_value &reference,
                           const Allowance &allowance);
/// For two results of different random numbers, which agree only in their kind.
Deviation compareDraws(const pumice_value &actual, const pumice_value &reference);
bool hasNans(const pumice_value &value);

/// The largest finite magnitude that a half cannot hold, leaving masks aside.
std::optional<double> overflowOfHalves(const pumice_value &value);
/// Whether even its largest element is so small that a half holds it less well than `tolerance`.
bool underflowsHalves(const pumice_value &value, double tolerance);

/// A copy of a value, with the last bits of its floats changed at random.
class Nudged {
public:
  explicit Nudged(const pumice_value &value);
  pumice_value value() const;

private:
  pumice_value value_;
  std::vector<std::byte> bytes_;
};

} // namespace pumice
