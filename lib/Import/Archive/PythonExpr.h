// The archive writes sizes as sympy's `srepr` and guards as Python source. Both are Python.
#pragma once

#include "pumice/Import/Model.h"
#include "pumice/Support/Scanner.h"

namespace pumice {

/// Gives the meaning of a name that was just read, and may read what follows it. Without an answer
/// the name must be a constant or a function of Python or sympy.
using NameResolver = std::function<std::optional<ModelNumber>(std::string_view name)>;

/// Reads all of the scanner's text. An unknown function is Unsupported; bad syntax is BadInput.
ModelNumber parsePythonExpr(Scanner &scanner, const NameResolver &resolve);

} // namespace pumice
