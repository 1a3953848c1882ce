#include "program/Validate.h"

#include "program/ValidatePlan.h"
#include "pumice/format/container.h"

#include <map>
#include <set>

namespace pumice::engine {
namespace {

constexpr uint32_t kMaxSlots = 1U << 20;
/// Tables inside tables. A branch or loop inside another takes two levels.
constexpr uint32_t kMaxTableDepth = 258;

void checkStore(const fb::Store &store, uint64_t dataSize) {
  expectKnown(store.kind(), "store kind");
  expect(store.size() <= PTRDIFF_MAX, "a store is too large to address");
  expectAligned(store.pieces());
  const auto &pieces = list(store.pieces());
  uint64_t end = 0;
  for (const fb::Piece *piece : pieces) {
    const fb::Blob &blob = piece->data();
    expect(blob.offset() % format::kDataAlignment == 0 &&
               fitsWithin(blob.offset(), blob.size(), dataSize),
           "a blob lies outside the data section");
    expect(piece->offset() >= end && fitsWithin(piece->offset(), blob.size(), store.size()),
           "a store's data does not fit it");
    end = piece->offset() + blob.size();
  }
  expect(!store.is_state() || store.kind() != fb::StoreKind::Image, "an image holds state");
  if (!store.is_state() && store.kind() != fb::StoreKind::Buffer && store.size() > 0)
    expect(pieces.size() == 1 && pieces[0]->data().size() == store.size(),
           "a weight's data does not fill it");
}

void checkPlace(const fb::Place &place, const fb::NamedTensor &tensor) {
  expectKnown(place.dtype(), "dtype");
  expectAligned(place.strides());
  const auto &shape = list(tensor.shape());
  expect(list(place.strides()).size() == shape.size(), "a named tensor has the wrong rank");
  uint64_t last = 0;
  bool isEmpty = false;
  for (uint32_t axis = 0; axis < shape.size(); ++axis) {
    int64_t stride = place.strides()->Get(axis);
    uint64_t reach = 0;
    isEmpty = isEmpty || shape[axis] == 0;
    expect(shape[axis] >= 0 && stride >= 0 &&
               !__builtin_mul_overflow(std::max<int64_t>(shape[axis] - 1, 0), stride, &reach) &&
               !__builtin_add_overflow(last, reach, &last),
           "a named tensor has an impossible shape");
  }
  expect(isEmpty || last < place.size() / elementSize(place.dtype()),
         "a named tensor does not fit its place");
}

void checkNamed(const fb::Program &program, const fb::NamedTensor &tensor, bool isState) {
  expectKnown(tensor.dtype(), "dtype");
  expectAligned(tensor.shape());
  expect(!isState || list(tensor.places()).size() == 1, "a state is not in one place");
  for (const fb::Place *place : list(tensor.places())) {
    const fb::Store &store = *entry(program.stores(), place->store(), "store");
    expect(store.is_state() == isState && fitsWithin(place->offset(), place->size(), store.size()),
           "a named tensor lies outside its store");
    checkPlace(*place, tensor);
  }
}

void checkNames(const fb::Program &program) {
  expect(!list(program.entry_points()).empty(), "it has no entry point");
  std::set<std::string_view> names;
  for (const fb::EntryPoint *entryPoint : *program.entry_points()) {
    expect(names.insert(text(entryPoint->name())).second, "two entry points have one name");
    expect(!list(entryPoint->plans()).empty(), "an entry point has no plan");
  }
}

/// One image serves every plan that names its store.
void checkSharedImages(const fb::Program &program) {
  std::map<int32_t, std::tuple<fb::ImageFormat, uint32_t, uint32_t, uint32_t>> forms;
  forEachPlan(program, [&](const fb::EntryPoint &, const fb::Plan &plan) {
    for (const fb::Image *image : list(plan.images())) {
      std::tuple form(image->format(), image->width(), image->height(), image->depth());
      expect(!isWeight(*image) || forms.try_emplace(image->store(), form).first->second == form,
             "two images of one store differ");
    }
  });
}

} // namespace

void verifyTables(Bytes bytes, bool (*verifyRoot)(flatbuffers::Verifier &)) {
  flatbuffers::Verifier::Options options;
  options.max_depth = kMaxTableDepth;
  // No more than fit unshared, so that shared tables cannot make a walk explode.
  options.max_tables = static_cast<flatbuffers::uoffset_t>(bytes.size() / 4);
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t *>(bytes.data()), bytes.size(),
                                 options);
  expect(verifyRoot(verifier), "its tables do not verify");
}

const fb::StateLayout &validStateLayout(Bytes bytes, uint64_t size) {
  verifyTables(bytes, [](flatbuffers::Verifier &verifier) {
    return verifier.VerifyBuffer<fb::StateLayout>(nullptr);
  });
  const auto &layout = *flatbuffers::GetRoot<fb::StateLayout>(bytes.data());
  for (const fb::NamedTensor *state : list(layout.states())) {
    expectKnown(state->dtype(), "dtype");
    expectAligned(state->shape());
    expect(list(state->places()).size() == 1, "a state is not in one place");
    const fb::Place &place = *state->places()->Get(0);
    expect(fitsWithin(place.offset(), place.size(), size), "a state lies outside what was saved");
    checkPlace(place, *state);
  }
  return layout;
}

void validateExpressions(const ExpressionList &table, uint32_t slotCount) {
  expect(slotCount <= kMaxSlots, "it has too many slots");
  expectAligned(&table);
  for (uint32_t index = 0; index < table.size(); ++index) {
    const fb::Expression &expression = *table[index];
    expectKnown(expression.op(), "size operation");
    if (expression.op() == fb::ExprOp::Slot)
      expectIndex(static_cast<uint64_t>(expression.bits()), slotCount, "slot");
    const std::array operands = {expression.a(), expression.b(), expression.c()};
    for (uint32_t operand : std::span(operands).first(operandCount(expression.op())))
      expectIndex(operand, index, "earlier expression");
  }
}

void validate(const fb::Program &program, uint64_t dataSize) {
  checkNames(program);
  for (const fb::Store *store : list(program.stores()))
    checkStore(*store, dataSize);
  for (const fb::NamedTensor *tensor : list(program.states()))
    checkNamed(program, *tensor, true);
  for (const fb::NamedTensor *tensor : list(program.replaceable()))
    checkNamed(program, *tensor, false);
  forEachPlan(program, [&](const fb::EntryPoint &entryPoint, const fb::Plan &plan) {
    validateExpressions(list(plan.expressions()), plan.slot_count());
    validatePlan(program, entryPoint, plan);
  });
  checkSharedImages(program);
}

} // namespace pumice::engine
