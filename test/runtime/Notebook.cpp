#include "Notebook.h"

namespace pumice::test {

Notebook::Notebook(const std::string &name) : Example(name, 2) {
  for (size_t call : {0, 3})
    notes[call] = {inputs(call).at("arr_0"), expected(call).at("output_0")};
  for (const auto &[path, array] : first_)
    firstWeights.push_back({path.c_str(), floatsOf(array)});
  for (const auto &[path, array] : other_)
    otherWeights.push_back({path.c_str(), floatsOf(array)});
}

runtime::Instance Notebook::pondering(const runtime::Program &program,
                                      pumice_instance_options options) const {
  runtime::Instance instance(program["ponder"], options);
  instance.restoreState(afterFirstNote);
  instance.setInput(0, floatsOf(rows));
  instance.setInput(1, roundsOf(kRounds));
  return instance;
}

runtime::DeviceTensor Notebook::keptResult(const runtime::Program &program) const {
  runtime::Instance instance = pondering(program);
  instance.keepOutput(0);
  instance.run();
  return instance.outputTensor(0);
}

pumice_value roundsOf(const int64_t &count) {
  return runtime::tensor(PUMICE_INT64, {}, std::span(&count, 1));
}

bool holds(const pumice_value &actual, const cli::Array &expected) {
  return agree({{"", cli::arrayOf(actual)}}, {{"", expected}});
}

} // namespace pumice::test
