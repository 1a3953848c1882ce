// The totals of a profile. It needs no library, so that tools with only the runtime can use it.
#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

namespace pumice {

struct TimeTotal {
  std::string name;
  double microseconds = 0;
  size_t dispatches = 0;
};

class TimeTotals {
public:
  /// A dispatch counts for its main node's operator and module, and for each module around that.
  void add(const std::string &op, const std::string &module, double microseconds) {
    count(operators_, op.empty() ? "(copies)" : op, microseconds);
    count(modules_, module.empty() ? "(no module)" : module, microseconds);
    for (size_t dot = module.find('.'); dot != std::string::npos; dot = module.find('.', dot + 1))
      count(modules_, module.substr(0, dot), microseconds);
  }

  /// The slowest first.
  std::vector<TimeTotal> byOperator() const { return sorted(operators_); }
  std::vector<TimeTotal> byModule() const { return sorted(modules_); }

private:
  using Totals = std::map<std::string, TimeTotal>;

  static void count(Totals &totals, const std::string &name, double microseconds) {
    TimeTotal &total = totals.try_emplace(name, TimeTotal{name}).first->second;
    total.microseconds += microseconds;
    ++total.dispatches;
  }
  static std::vector<TimeTotal> sorted(const Totals &totals) {
    std::vector<TimeTotal> list;
    for (const auto &[name, total] : totals)
      list.push_back(total);
    std::ranges::stable_sort(list, std::greater(), &TimeTotal::microseconds);
    return list;
  }

  Totals operators_;
  Totals modules_;
};

} // namespace pumice
