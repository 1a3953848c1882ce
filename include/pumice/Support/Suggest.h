#pragma once

#include <span>
#include <string>
#include <string_view>

namespace pumice {

/// " Did you mean 'x'?" for the candidate that `word` is a likely misspelling of, or nothing.
std::string didYouMean(std::string_view word, std::span<const std::string> candidates);

} // namespace pumice
