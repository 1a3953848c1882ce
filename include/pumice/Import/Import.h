#pragma once

#include "pumice/Import/Model.h"

#include <unordered_map>

namespace pumice {

/// Gives or tightens the upper bound of an input's size, or with axis 0 of an integer input.
struct InputBound {
  std::string input;
  int64_t axis = 0;
  int64_t upper = 0;
};

/// Reads `INPUT:AXIS=N`.
InputBound parseInputBound(std::string_view text);

/// Narrows the size throughout the model. A bound that cannot apply is a usage error.
void applyBound(Model &model, const InputBound &bound);

/// Puts each value in the place of its symbol, all at once, throughout the model.
void replaceSymbols(Model &model, const std::unordered_map<Expr, Expr> &values);

struct ImportOptions {
  std::vector<InputBound> bounds;
};

/// Reads a `.pt2` archive or a model in text form. The weights keep the file mapped.
Model importModel(const std::string &path, const ImportOptions &options = {});

} // namespace pumice
