// The front end for ONNX files. It gives the same nodes as a `.pt2` archive does.
#pragma once

#include "pumice/Import/Import.h"

namespace pumice::onnx {

/// Reads a file that has ONNX's extension or starts as ONNX does, and leaves any other to
/// `importModel`.
Model importAnyModel(const std::string &path, const ImportOptions &options = {});

/// Each node is read at its own opset. One that cannot be translated gets an obstacle. `path` names
/// the model in errors, and its folder holds any external weights.
Model importBytes(std::string_view bytes, const std::string &path);

/// The operators that have a translation, with what each refuses, in the format "text", "json" or
/// "markdown". `name` picks one, and "onnx" or nothing all. Empty if it names no such operator.
std::string listOperators(const std::string &name, std::string_view format);

} // namespace pumice::onnx
