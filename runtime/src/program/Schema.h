// Conveniences for reading the generated tables.
#pragma once

#include "program_generated.h"

#include <array>
#include <cstdint>

namespace pumice::engine {

/// An absent vector reads as an empty one.
template <class T> const flatbuffers::Vector<T> &list(const flatbuffers::Vector<T> *vector) {
  alignas(8) static constexpr std::array<flatbuffers::uoffset_t, 16> kEmpty{};
  return vector ? *vector : *reinterpret_cast<const flatbuffers::Vector<T> *>(kEmpty.data());
}

inline const char *text(const flatbuffers::String *string) { return string ? string->c_str() : ""; }

using Steps = flatbuffers::Vector<flatbuffers::Offset<fb::Step>>;

/// The two parts of a branch or a loop. Null for other steps.
inline std::array<const Steps *, 2> nestedSteps(const fb::Step &step) {
  if (const fb::Branch *branch = step.action_as_Branch())
    return {branch->then_steps(), branch->else_steps()};
  if (const fb::Loop *loop = step.action_as_Loop())
    return {loop->test(), loop->body()};
  return {};
}

/// Calls `visit` with `step` and with every step nested in it, in the file's order.
template <class Visit> void forEachNested(const fb::Step &step, const Visit &visit) {
  visit(step);
  for (const Steps *part : nestedSteps(step))
    for (const fb::Step *nested : list(part))
      forEachNested(*nested, visit);
}

template <class Visit> void forEachStep(const fb::Plan &plan, const Visit &visit) {
  for (const fb::Step *step : list(plan.steps()))
    forEachNested(*step, visit);
}

template <class Visit> void forEachSegment(const fb::Plan &plan, const Visit &visit) {
  forEachStep(plan, [&](const fb::Step &step) {
    if (const fb::Segment *segment = step.action_as_Segment())
      visit(*segment);
  });
}

/// The dispatch's first node, or else its kernel, for messages.
inline const char *dispatchName(const fb::Plan &plan, const fb::Dispatch &dispatch) {
  return text(list(dispatch.nodes()).empty() ? plan.kernels()->Get(dispatch.kernel())->name()
                                             : dispatch.nodes()->Get(0));
}

/// 0 for one that only stands for its tensor's dtype, or is unknown.
inline size_t elementSize(fb::PortDType dtype) {
  constexpr std::array<size_t, 8> kSizes = {8, 16, 2, 4, 1, 1, 1, 1};
  size_t position = static_cast<size_t>(dtype) - static_cast<size_t>(fb::PortDType::Complex64);
  return position < kSizes.size() ? kSizes[position] : 0;
}
inline bool isComplex(fb::PortDType dtype) {
  return dtype == fb::PortDType::Complex64 || dtype == fb::PortDType::Complex128;
}

inline size_t elementSize(fb::DType dtype) {
  constexpr std::array<uint8_t, 10> kSizes = {1, 1, 1, 2, 4, 8, 2, 2, 4, 8};
  return kSizes[static_cast<size_t>(dtype)];
}

inline size_t texelSize(fb::ImageFormat format) {
  constexpr std::array<uint8_t, 5> kSizes = {16, 8, 16, 8, 4};
  return kSizes[static_cast<size_t>(format)];
}

inline uint64_t imageSize(const fb::Image &image) {
  return uint64_t{image.width()} * image.height() * std::max(image.depth(), 1U) *
         texelSize(image.format());
}

inline bool isWeight(const fb::Image &image) { return image.store() >= 0; }

/// Whether it needs a Vulkan device at all.
inline bool usesGpu(const fb::Plan &plan) {
  return !list(plan.buffers()).empty() || !list(plan.images()).empty() ||
         !list(plan.kernels()).empty();
}

template <class Visit> void forEachPlan(const fb::Program &program, const Visit &visit) {
  for (const fb::EntryPoint *entry : list(program.entry_points()))
    for (const fb::Plan *plan : list(entry->plans()))
      visit(*entry, *plan);
}

inline bool usesGpu(const fb::Program &program) {
  bool uses = false;
  forEachPlan(program,
              [&](const fb::EntryPoint &, const fb::Plan &plan) { uses = uses || usesGpu(plan); });
  for (const fb::Store *store : list(program.stores()))
    uses = uses || store->kind() != fb::StoreKind::Host;
  return uses;
}

/// The plan that needs least.
inline const fb::Plan &baselineOf(const fb::EntryPoint &entry) {
  return *entry.plans()->Get(entry.plans()->size() - 1);
}

/// The value of a binding's size that stands for the rest of its buffer.
inline constexpr int64_t kRestOfBuffer = -1;
inline constexpr uint64_t kBindingAlignment = 256;

} // namespace pumice::engine
