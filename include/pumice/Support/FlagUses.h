#pragma once

#include "pumice/Support/Error.h"

#include <map>
#include <memory>
#include <optional>
#include <string>

namespace pumice {

/// Refuses flags that have no effect. In a program of several models, a flag need apply to only
/// one.
class FlagUses {
public:
  /// Copies share what they are told, and refuse nothing before `refuseUnused`.
  static FlagUses ofSeveralModels() {
    FlagUses uses;
    uses.complaints_ = std::make_shared<Complaints>();
    return uses;
  }

  /// `complaint` follows the flag in the usage error, if it is of no use.
  void note(const std::string &flag, bool isUsed, const std::string &complaint) const {
    if (complaints_ && isUsed)
      (*complaints_)[flag].reset();
    else if (complaints_)
      complaints_->try_emplace(flag, complaint);
    else if (!isUsed)
      fail(ErrorKind::Usage, flag, complaint);
  }

  void refuseUnused() const {
    for (const auto &[flag, complaint] : complaints_ ? *complaints_ : Complaints())
      if (complaint)
        fail(ErrorKind::Usage, flag, *complaint);
  }

private:
  using Complaints = std::map<std::string, std::optional<std::string>>;
  std::shared_ptr<Complaints> complaints_;
};

} // namespace pumice
