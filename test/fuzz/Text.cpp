// A graph or a model in text form is refused, or is read into one whose text can be read again.
#include "Refusal.h"

#include "pumice/Import/TextForm.h"

namespace {

using namespace pumice;

template <class Form>
void readAndPrint(std::string_view text, Form (*parse)(std::string_view, const std::string &)) {
  if (std::optional<Form> form = test::unlessRefused([&] { return parse(text, "the input"); }))
    parse(toString(*form, {.allWeights = true}), "the printed text");
}

} // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  std::string_view text = test::asText(data, size);
  if (isModelText(text))
    readAndPrint(text, parseModel);
  else
    readAndPrint(text, parseGraph);
  return 0;
}
