#include "pumice/Quantize/Quantize.h"

#include "pumice/IR/Builder.h"
#include "pumice/IR/Edit.h"
#include "pumice/Quantize/Candidates.h"
#include "pumice/Quantize/Pack.h"
#include "pumice/Support/ProgressBar.h"

#include <cmath>

namespace pumice {
namespace {

/// Writes the element of a weight in terms of its packed tensors, whose last axis runs along rows.
class Decoder {
public:
  Decoder(Builder &b, const Value &weight, size_t axis, std::shared_ptr<const PackedWeight> packed)
      : b_(b), name_(weight.name), packed_(std::move(packed)), rows_(weight.shape),
        row_(weight.outerVariables()), column_(row_[axis]) {
    rows_.erase(rows_.begin() + static_cast<std::ptrdiff_t>(axis));
    row_.erase(row_.begin() + static_cast<std::ptrdiff_t>(axis));
  }

  Scalar element() const {
    auto ofGroup = [&](const std::string &suffix, std::span<const uint16_t> numbers) {
      return load(suffix, DType::BF16, std::as_bytes(numbers), packed_->groupsInRow,
                  floorDiv(column_, packed_->groupSize));
    };
    Scalar scale = ofGroup(".scales", packed_->scales);
    if (packed_->offsets.empty())
      return cast(level(), DType::F32) * scale;
    Scalar offset = ofGroup(".offsets", packed_->offsets);
    return cast(level(), DType::F32) * scale + offset;
  }

private:
  Scalar level() const {
    Scalar low = fieldOf(packed_->planes[0], packed_->bits == 8 ? ".int8" : ".int4");
    if (packed_->planes.size() == 1)
      return low;
    return low | (fieldOf(packed_->planes[1], ".high_bits") << packed_->planes[1].place);
  }

  Scalar fieldOf(const Plane &plane, const std::string &suffix) const {
    std::span<const std::byte> bytes = std::as_bytes(std::span(plane.bytes));
    if (plane.bits == 8)
      return load(suffix, DType::I8, bytes, plane.bytesInRow, column_);
    Scalar byte = load(suffix, DType::U8, bytes, plane.bytesInRow,
                       floorDiv(column_, plane.weightsInWord()) * Plane::kLanes +
                           mod(column_, Plane::kLanes));
    Expr shift = mod(floorDiv(column_, Plane::kLanes), 8 / plane.bits) * plane.bits;
    return (byte >> Scalar::of(shift, DType::I32)) & ((1 << plane.bits) - 1);
  }

  Scalar load(const std::string &suffix, DType dtype, std::span<const std::byte> bytes,
              int64_t length, Expr position) const {
    Shape shape = rows_;
    shape.emplace_back(length);
    std::vector<int64_t> strides(shape.size(), 1);
    for (size_t axis = shape.size(); axis-- > 1;)
      strides[axis - 1] = strides[axis] * shape[axis].constant().value();
    Index at = row_;
    at.push_back(position);
    return b_.weight(name_ + suffix, dtype, shape, {packed_, bytes, strides})(at);
  }

  Builder &b_;
  std::string name_;
  std::shared_ptr<const PackedWeight> packed_;
  Shape rows_;
  Index row_;
  Expr column_;
};

} // namespace

std::vector<QuantizedWeight>
quantizeWeights(Module &module, const Quantization &quantization, const FlagUses &uses,
                const std::function<void(const std::string &)> &onStage) {
  Graph &graph = module.entry();
  std::vector<CandidateWeight> candidates = findCandidates(module, quantization, uses);
  double done = 0, total = 0;
  for (const CandidateWeight &candidate : candidates)
    total += static_cast<double>(WeightMatrix(graph[candidate.weight], candidate.axis).size());

  Builder b(module, graph);
  std::vector<QuantizedWeight> results;
  for (const CandidateWeight &candidate : candidates) {
    Value weight = graph[candidate.weight];
    WeightMatrix matrix(weight, candidate.axis);
    done += static_cast<double>(matrix.size());
    if (candidate.key.empty()) {
      results.push_back({weight.name, matrix.size(), static_cast<int>(8 * byteSize(weight.dtype)),
                         0, candidate.reason});
      continue;
    }
    std::shared_ptr<const PackedWeight> &packed = quantization.library->packed[candidate.key];
    if (!packed) {
      PackedWeight plain = pack(matrix, candidate.bits, quantization.groupSize, {});
      plain.reason =
          candidate.reason +
          (candidate.bits == 8 ? "" : "; fitted to the weights alone, as no call reached it");
      packed = std::make_shared<PackedWeight>(std::move(plain));
      onStage(progressBar("Quantizing weights", done, total));
    }
    results.push_back({weight.name, matrix.size(), packed->bits, std::sqrt(packed->squaredError),
                       packed->reason});

    NodeId source = graph[candidate.uses[0].user].sources.back();
    b.setSource(source);
    Scalar decoded = Decoder(b, weight, candidate.axis, packed).element();
    graph[candidate.weight] =
        mapLike(weight, weight.dtype, weight.shape, cast(decoded, weight.dtype));
    graph[candidate.weight].sources = {source};
  }
  return results;
}

} // namespace pumice
