#include "BodyEncoder.h"

#include "pumice/Support/Error.h"

namespace pumice {
namespace {

/// A primitive in the terms of `schema/cpu.fbs`.
struct CpuForm {
  fb::CpuPrimitive primitive;
  /// The results of each of the kernel's bodies.
  std::vector<std::vector<Scalar>> results;
  Combine combine = Combine::Sum;
  unsigned axis = 0;
  bool descending = false;
};

CpuForm cpuFormOf(const Value &value) {
  using Kind = fb::CpuPrimitive;
  if (const auto *map = value.as<prim::Map>()) {
    // The store rounds in the same way.
    bool rounds = map->element.op() == ScalarOp::Narrow && map->element->stored == value.dtype;
    return {Kind::Map, {{rounds ? map->element.operand(0) : map->element}}};
  }
  if (const auto *read = value.as<prim::Read>())
    return {Kind::Map, {{read->value}}};
  if (const auto *reduce = value.as<prim::Reduce>())
    return {Kind::Reduce, {{reduce->term}}, reduce->combine};
  if (const auto *product = value.as<prim::Contraction>())
    return {Kind::Contraction, {{product->lhs}, {product->rhs}, {product->addend}}};
  if (const auto *scan = value.as<prim::Scan>())
    return {Kind::Scan, {{scan->term}}, scan->combine, scan->axis};
  if (const auto *sort = value.as<prim::Sort>(); sort && sort->length == value.shape[sort->axis])
    return {Kind::Sort, {{sort->key}}, Combine::Sum, sort->axis, sort->descending};
  const auto *scatter = value.as<prim::Scatter>();
  invariant(scatter != nullptr, "the CPU cannot run the ", nameOf(value.primitive), " '",
            value.name, "'");
  Scalar position = Scalar::of(linearize(scatter->destinationIndex(), value.shape), DType::I64);
  return {Kind::Scatter,
          {{scatter->initial}, {cast(scatter->update, value.dtype), scatter->mask, position}},
          scatter->combine};
}

} // namespace

flatbuffers::Offset<fb::CpuKernel> encodeCpuKernel(flatbuffers::FlatBufferBuilder &flat,
                                                   const Graph &graph, const Value &value,
                                                   uint32_t result, KernelTables &tables) {
  CpuForm form = cpuFormOf(value);
  std::vector<uint32_t> operands, shape, inner;
  std::vector<flatbuffers::Offset<fb::CpuBody>> bodies;
  for (const std::vector<Scalar> &results : form.results)
    bodies.push_back(BodyEncoder(graph, tables, operands).encode(flat, results));
  for (Expr extent : value.shape)
    shape.push_back(tables.expression(extent));
  for (Expr extent : value.inner())
    inner.push_back(tables.expression(extent));
  return fb::CreateCpuKernelDirect(
      flat, &operands, result, value.name.c_str(), form.primitive, &shape, &inner, &bodies,
      static_cast<fb::CpuCombine>(form.combine), form.axis, form.descending);
}

} // namespace pumice
