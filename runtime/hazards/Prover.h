#pragma once

#include "Polynomial.h"

#include <set>

namespace pumice::hazards {

/// Holds if, in at least one of the alternatives, no polynomial is negative.
using Claim = std::vector<std::vector<Polynomial>>;

struct Verdict {
  enum Kind : uint8_t { Proved, Refuted, Undecided };
  Kind kind = Proved;
  /// For a refutation: the values of the slots that matter.
  std::map<uint32_t, int64_t> example;
};

/// Decides claims for all calls that pass some guards. It tries algebra on a box of sizes, and
/// halves the box where that fails, until a single size is left.
class Prover {
public:
  Prover(const fb::EntryPoint &entryPoint, const fb::Plan &plan);

  const Polynomial &operator[](uint32_t expression) const { return expanded_[expression]; }
  /// The conditions of the guards that have been passed.
  void assume(std::vector<uint32_t> guards);
  Verdict decide(const Claim &claim);

private:
  const fb::Expression &entry(uint32_t index) const { return *plan_.expressions()->Get(index); }
  void collectFacts(uint32_t condition);
  bool isImpossible(std::span<const Range> ranges) const;
  std::set<uint32_t> slotsOf(const Claim &claim) const;
  /// Cuts from a slot's range the ends that the guards rule out.
  void narrow(uint32_t slot);
  Verdict search(const Claim &claim, const std::set<uint32_t> &slots) const;

  bool proves(const Claim &claim, std::span<const Range> ranges) const;
  /// `fuel` bounds the work.
  bool isNonNegative(const Polynomial &value, std::span<const Range> ranges, int &fuel) const;
  bool isNonNegativeWithout(uint32_t atom, const Polynomial &value, std::span<const Range> ranges,
                            int &fuel) const;

  const fb::Plan &plan_;
  std::vector<Polynomial> expanded_;
  Box declared_;

  std::vector<uint32_t> guards_;
  /// What the guards say is not negative.
  std::vector<Polynomial> facts_;
  Box box_;
  std::vector<Range> ranges_;
  std::set<uint32_t> narrowed_;
};

} // namespace pumice::hazards
