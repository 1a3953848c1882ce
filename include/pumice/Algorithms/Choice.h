// Choosing among ways to do the same work, for algorithms and schedules alike.
#pragma once

#include "pumice/Target/Target.h"

#include <optional>
#include <span>

namespace pumice {

/// An algorithm or a schedule as a plain value, such as "chunks length=4096".
struct Setting {
  std::string kind;
  std::vector<std::pair<std::string, int64_t>> parameters;

  int64_t operator[](std::string_view name) const;
  bool operator==(const Setting &) const = default;
};
std::string toString(const Setting &setting);
/// Nothing unless `text` has the form that `toString` gives.
std::optional<Setting> parseSetting(std::string_view text);

/// A legal setting, with its estimated time.
struct Candidate {
  Setting setting;
  double cycles = 0;
};

struct Choice {
  /// The shape of the work, which is also its key in Target::tuning.
  std::string problem;
  Setting chosen;
  std::string reason;
  std::optional<Setting> runnerUp;
};

struct ChoiceOptions {
  /// Draws at random from the candidates.
  std::optional<uint64_t> seed;
  /// For tuning: takes the candidate that so many others are estimated to beat.
  std::optional<size_t> rank;
};

/// Which candidates a choice depends on, besides the two that are estimated to be fastest.
struct Wanted {
  bool all = false;
  std::optional<Setting> measured;
};

class Chooser {
public:
  Chooser(const Target &target, ChoiceOptions options) : target_(target), options_(options) {}

  const Target &target() const { return target_; }
  Wanted wanted(const std::string &problem) const;
  /// Takes what the target's table has for the problem, or else what is estimated to be fastest.
  Choice choose(const std::string &problem, std::span<const Candidate> candidates);

private:
  const Target &target_;
  ChoiceOptions options_;
  uint64_t draws_ = 0;
};

} // namespace pumice
