// The text form of a model. docs/text-form.md describes it.
#pragma once

#include "pumice/IR/Print.h"
#include "pumice/Import/Model.h"

namespace pumice {

std::string toString(const Model &model, const PrintOptions &options = {});

/// Whether `text` starts as a model in text form does.
bool isModelText(std::string_view text);

/// Reads what `toString` writes. A `traced model` may also mutate and alias, as an archive's graph
/// does; it is made functional. Errors name `origin`.
Model parseModel(std::string_view text, const std::string &origin);

} // namespace pumice
