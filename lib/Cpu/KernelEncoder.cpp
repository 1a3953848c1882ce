#include "BodyEncoder.h"

#include "pumice/Support/Error.h"

namespace pumice {
namespace {

fb::CpuPrimitive cpuPrimitiveOf(const Value &value) {
  // clang-format off
  switch (value.primitive) {
  case Primitive::Map:
  case Primitive::Read: return fb::CpuPrimitive::Map;
  case Primitive::Reduce: return fb::CpuPrimitive::Reduce;
  case Primitive::Contraction: return fb::CpuPrimitive::Contraction;
  case Primitive::Scan: return fb::CpuPrimitive::Scan;
  case Primitive::Sort: return fb::CpuPrimitive::Sort;
  case Primitive::Scatter: return fb::CpuPrimitive::Scatter;
  default: fail(ErrorKind::Internal, "the CPU cannot run the ", value.primitive, " '", value.name, "'");
  }
  // clang-format on
}

/// The results of each of the kernel's bodies.
std::vector<std::vector<Scalar>> resultsOf(const Value &value) {
  std::vector<std::vector<Scalar>> results;
  for (Scalar body : value.bodies)
    results.push_back({body});
  // The store rounds in the same way.
  if (Scalar first = value.bodies[0]; value.primitive == Primitive::Map &&
                                      first.op() == ScalarOp::Narrow &&
                                      first->stored == value.dtype)
    results[0] = {first.operand(0)};
  if (value.primitive != Primitive::Scatter)
    return results;

  Index destination;
  for (Scalar position : std::span(value.bodies).subspan(3))
    destination.push_back(position.op() == ScalarOp::Constant ? position->bits
                                                              : position->index.at(0));
  Scalar position = Scalar::of(linearize(destination, value.shape), DType::I64);
  return {results[0], {cast(value.bodies[1], value.dtype), value.bodies[2], position}};
}

} // namespace

flatbuffers::Offset<fb::CpuKernel> encodeCpuKernel(flatbuffers::FlatBufferBuilder &flat,
                                                   const Graph &graph, const Value &value,
                                                   uint32_t result, KernelTables &tables) {
  fb::CpuPrimitive primitive = cpuPrimitiveOf(value);
  std::vector<uint32_t> operands, shape, inner;
  std::vector<flatbuffers::Offset<fb::CpuBody>> bodies;
  for (const std::vector<Scalar> &results : resultsOf(value))
    bodies.push_back(BodyEncoder(graph, tables, operands).encode(flat, results));
  for (Expr extent : value.shape)
    shape.push_back(tables.expression(extent));
  for (Expr extent : value.inner)
    inner.push_back(tables.expression(extent));
  return fb::CreateCpuKernelDirect(flat, &operands, result, value.name.c_str(), primitive, &shape,
                                   &inner, &bodies, static_cast<fb::CpuCombine>(value.combine),
                                   value.axis, value.descending);
}

} // namespace pumice
