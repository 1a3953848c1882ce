#pragma once

#include "pumice/Support/Text.h"

#include <algorithm>

namespace pumice {

/// Such as "Packing weights [#####               ] 25%".
inline std::string progressBar(std::string_view activity, double done, double total) {
  constexpr size_t kWidth = 20;
  auto percent = static_cast<size_t>(total > 0 ? std::clamp(done / total, 0.0, 1.0) * 100 : 0);
  size_t filled = percent * kWidth / 100;
  return concat(activity, " [", std::string(filled, '#'), std::string(kWidth - filled, ' '), "] ",
                percent, "%");
}

} // namespace pumice
