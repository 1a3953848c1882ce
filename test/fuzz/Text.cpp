// A graph or a model in text form is refused, or is read into one whose text can be read again.
// A model is lowered too.
#include "Refusal.h"

#include "pumice/Import/TextForm.h"
#include "pumice/Ops/Lower.h"

namespace {

using namespace pumice;

template <class Form>
std::optional<Form> readAndPrint(std::string_view text,
                                 Form (*parse)(std::string_view, const std::string &)) {
  std::optional<Form> form = test::unlessRefused(text, [&] { return parse(text, "the input"); });
  if (form)
    parse(toString(*form, {.allWeights = true}), "the printed text");
  return form;
}

} // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  std::string_view text = test::asText(data, size);
  if (!isModelText(text))
    readAndPrint(text, parseGraph);
  else if (std::optional<Model> model = readAndPrint(text, parseModel))
    test::unlessRefused(text, [&] { return lowerToPrimitives(*model); });
  return 0;
}
