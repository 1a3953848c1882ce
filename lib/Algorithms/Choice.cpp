#include "pumice/Algorithms/Choice.h"

#include "pumice/Support/Error.h"
#include "pumice/Support/Hash.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/FormatVariadic.h>

#include <algorithm>

namespace pumice {
namespace {

/// Past this many times the best estimate and the slack, a drawn candidate would seem to hang.
constexpr double kSlowestDrawn = 8;
constexpr double kDrawnSlackMicroseconds = 200;
/// Near twins would crowd out the rest, so only so many with one kind and outline are ranked.
constexpr int kRankedTwins = 3;
constexpr size_t kOutlineParameters = 2;

using Ranking = std::vector<const Candidate *>;

Ranking withoutTwins(Ranking ranking) {
  std::map<std::string, int> seen;
  std::erase_if(ranking, [&](const Candidate *candidate) {
    Setting outline = candidate->setting;
    outline.parameters.resize(std::min(outline.parameters.size(), kOutlineParameters));
    return ++seen[toString(outline)] > kRankedTwins;
  });
  return ranking;
}

/// First a kind, so that one with many settings is no likelier than another.
const Candidate *drawFrom(Ranking ranking, uint64_t random, double slack) {
  double slowest = ranking.front()->cycles * kSlowestDrawn + slack;
  std::map<std::string, Ranking> byKind;
  for (const Candidate *candidate : ranking)
    if (candidate->cycles <= slowest)
      byKind[candidate->setting.kind].push_back(candidate);
  const Ranking &kind =
      std::next(byKind.begin(), static_cast<ptrdiff_t>(random % byKind.size()))->second;
  return kind[(random >> 16) % kind.size()];
}

} // namespace

int64_t Setting::operator[](std::string_view name) const {
  for (const auto &[key, value] : parameters)
    if (key == name)
      return value;
  fail(ErrorKind::Internal, kind, " has no parameter ", name);
}

std::string toString(const Setting &setting) {
  std::string text = setting.kind;
  for (const auto &[name, value] : setting.parameters)
    text += concat(" ", name, "=", value);
  return text;
}

std::optional<Setting> parseSetting(std::string_view text) {
  llvm::SmallVector<llvm::StringRef> words;
  llvm::SplitString(text, words);
  if (words.empty() || words[0].contains('='))
    return std::nullopt;
  Setting setting{words[0].str()};
  for (llvm::StringRef word : llvm::drop_begin(words)) {
    auto [name, digits] = word.split('=');
    int64_t value = 0;
    if (digits.getAsInteger(10, value))
      return std::nullopt;
    setting.parameters.emplace_back(name, value);
  }
  return setting;
}

Wanted Chooser::wanted(const std::string &problem) const {
  auto entry = target_.tuning.find(problem);
  return {options_.seed || options_.rank,
          entry == target_.tuning.end() ? std::nullopt : parseSetting(entry->second)};
}

Choice Chooser::choose(const std::string &problem, std::span<const Candidate> candidates) {
  invariant(!candidates.empty(), "nothing can do ", problem);
  Ranking ranking;
  for (const Candidate &candidate : candidates)
    ranking.push_back(&candidate);
  std::ranges::stable_sort(ranking, {}, &Candidate::cycles);
  double rate = target_.rates.cyclesPerMicrosecond;

  const Candidate *chosen = ranking.front();
  std::string reason = ranking.size() == 1 ? "nothing else is legal" : "estimated to be fastest";
  if (options_.seed) {
    chosen = drawFrom(ranking, stableHash(stableHash(*options_.seed, ++draws_), ranking.size()),
                      kDrawnSlackMicroseconds * rate);
    reason = concat("drawn by --schedule-seed ", *options_.seed);
  } else if (options_.rank) {
    Ranking distinct = withoutTwins(ranking);
    chosen = distinct[std::min(*options_.rank, distinct.size() - 1)];
    reason = "being timed";
  } else if (auto entry = target_.tuning.find(problem); entry != target_.tuning.end()) {
    std::optional<Setting> measured = parseSetting(entry->second);
    auto found = std::ranges::find(candidates, measured, &Candidate::setting);
    if (found != candidates.end())
      chosen = &*found;
    reason = found != candidates.end()
                 ? "the target's table has it"
                 : concat(reason, ", as the target's \"", entry->second, "\" is not legal here");
  }

  auto time = [&](const Candidate *candidate) {
    return llvm::formatv("{0:F1} us", candidate->cycles / rate).str();
  };
  Choice decision{problem, chosen->setting, concat(reason, ": ", time(chosen))};
  std::erase(ranking, chosen);
  if (!ranking.empty()) {
    decision.runnerUp = ranking.front()->setting;
    decision.reason += concat(", beside ", time(ranking.front()));
  }
  return decision;
}

} // namespace pumice
