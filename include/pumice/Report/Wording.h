// Phrases that reports share.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace pumice {

/// Such as "512 B" or "1.5 MiB".
std::string bytesText(uint64_t bytes);
/// Such as "1 node" or "2 nodes".
std::string counted(size_t count, std::string_view one, std::string_view many = {});
/// With three significant digits.
std::string roughly(double number);
/// Replaces control characters, which would otherwise reach the user's terminal as commands.
std::string printable(std::string_view text);

} // namespace pumice
