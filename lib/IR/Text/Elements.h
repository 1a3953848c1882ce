#pragma once

#include <string>

namespace pumice {

/// The shortest text that reads back as this float.
std::string floatText(float value);

} // namespace pumice
