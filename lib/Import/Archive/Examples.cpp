#include "Archive/Examples.h"

#include "Archive/SavedObject.h"
#include "pumice/Support/Error.h"

#include <algorithm>

namespace pumice {
namespace {

/// For each tensor among the examples, the position of its last occurrence. A program does not
/// need the examples, so none are known if they are missing or cannot be read.
std::vector<size_t> lastOccurrences(Package &package) {
  try {
    SavedObject examples(package.examples());
    std::vector<const Pickled *> tensors = examples.tensors();
    std::map<const Pickled *, size_t> last;
    for (size_t position = 0; position < tensors.size(); ++position)
      last[tensors[position]] = position;
    std::vector<size_t> positions;
    positions.reserve(tensors.size());
    for (const Pickled *tensor : tensors)
      positions.push_back(last[tensor]);
    return positions;
  } catch (const Error &) {
    return {};
  }
}

void requireEqual(const ModelPort &first, const ModelPort &second, const std::string &cause,
                  GraphReader &reader, Model &model) {
  Shape shape = model[*first.value.as<ValueRef>()].shape;
  ModelNumber zero{Expr::real(0), PortKind::Real};
  ValueRef isEqual =
      reader.appendNode("aten.isclose.default",
                        {{"self", first.value},
                         {"other", second.value},
                         {"rtol", zero},
                         {"atol", zero},
                         {"equal_nan", ModelNumber{1, PortKind::Boolean}}},
                        {.name = "same_" + first.name, .dtype = DType::Bool, .shape = shape});
  ValueRef all = reader.appendNode("aten.all.default", {{"self", isEqual}},
                                   {.name = "all_same_" + first.name, .dtype = DType::Bool});
  reader.appendNode("aten._assert_async.msg",
                    {{"self", all}, {"assert_msg", "the two inputs must be equal, since " + cause}},
                    {.name = "check_" + first.name, .kind = PortKind::None});
  // First, so that a call is refused before it changes any state.
  std::ranges::rotate(model.nodes, model.nodes.end() - 3);
}

} // namespace

void checkRepeatedExamples(Package &package, GraphReader &reader, Model &model) {
  std::vector<size_t> tensors;
  for (size_t position = 0; position < model.inputs.size(); ++position)
    if (const auto *ref = model.inputs[position].value.as<ValueRef>();
        ref && model[*ref].kind == PortKind::Tensor)
      tensors.push_back(position);
  std::vector<bool> used = model.usedValues();
  auto isUsed = [&](size_t input) {
    return used[static_cast<size_t>(*model.inputs[input].value.as<ValueRef>())];
  };
  if (std::ranges::all_of(tensors, isUsed))
    return;
  std::vector<size_t> last = lastOccurrences(package);
  if (last.size() != tensors.size())
    return;

  for (size_t ignored = 0; ignored < tensors.size(); ++ignored) {
    for (size_t read = 0; read < tensors.size() && !isUsed(tensors[ignored]); ++read) {
      if (last[read] != last[ignored] || !isUsed(tensors[read]))
        continue;
      const ModelPort &first = model.inputs[tensors[ignored]],
                      &second = model.inputs[tensors[read]];
      std::string cause =
          concat("export was given one tensor for both ", first.name, " and ", second.name,
                 ", and so traced only ", second.name, "; export with a separate tensor for each");
      if (std::ranges::count(model.outputs, tensors[read], &ModelPort::mutatedInput) != 0)
        fail(ErrorKind::Unsupported, "the model changes an input in place, but ", cause);
      requireEqual(first, second, cause, reader, model);
    }
  }
}

} // namespace pumice
