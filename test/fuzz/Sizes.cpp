// Python text is refused, or is read as one of an archive's sizes or guards.
#include "Archive/Sizes.h"

#include "Archive/Guards.h"
#include "Refusal.h"

#include "pumice/Import/TextForm.h"

#include <nlohmann/json.hpp>

namespace {

using namespace pumice;

constexpr std::string_view kRanges =
    R"({"s0": {"min_val": 2, "max_val": 512}, "s1": {"min_val": 0}, "u0": {"max_val": 7}})";

constexpr std::string_view kModel = R"(model {
  symbol x:0 in [1, 512]
  symbol x:1 in [0, inf]
  symbol n in [-9, 9]
  input %x: f32[x:0, x:1, 3]
  input %n: int(n)
  input scale = 0.5
  output %x
})";

Model modelWithLayout() {
  Model model = parseModel(kModel, "the model");
  ModelValue &x = model[*model.inputs[0].value.as<ValueRef>()];
  x.layout = {{x.shape[1] * 3, 3, 1}, 0};
  return model;
}

} // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static const JsonDocument ranges(kRanges, "the ranges");
  static const Model model = modelWithLayout();
  std::string text(test::asText(data, size));
  nlohmann::json recorded = {{"as_expr", {{"expr_str", text}}}};
  test::unlessRefused(text,
                      [&] { return toString(SizeReader(ranges.root()).read({recorded, "size"})); });
  test::unlessRefused(text,
                      [&] { return readGuard(text, model, {{"x"}, {"options", "n"}, {"scale"}}); });
  return 0;
}
