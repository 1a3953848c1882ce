// Every contraction is one GEMM: the bodies fill panels of rows, whose dot products are summed.
// Threads take blocks of the result. How it is cut does not depend on their number.
#include "Primitives.h"

#include "pumice/cpu/StripProduct.h"

#include <algorithm>
#include <cstring>

namespace pumice::cpu {
namespace {

constexpr int64_t kVectorBytes = 16;
/// Elements in a panel. A thread keeps the left one while right ones stream past it.
constexpr int64_t kLeftPanel = int64_t{1} << 21;
constexpr int64_t kRightPanel = int64_t{3} << 17;
constexpr int64_t kMostPanelRows = 256;
constexpr int64_t kMostRightRows = 96;
/// With fewer rows on either side, strips would be mostly padding, or not repay their packing.
constexpr int64_t kFewestRowsForStrips = 8;
/// A float that gathers many more terms starts to round them away.
constexpr int64_t kTermsInRun = 4096;
/// So many products take about as long as one element of a map.
constexpr double kProductsPerOperation = 32;

template <class T> class Panel {
public:
  /// `axes` tell the panel's rows apart. Its elements also depend on `batchAxes`.
  Panel(const Invocation &invocation, AxisSet axes, AxisSet batchAxes, DType type)
      : axes_(axes), batchAxes_(batchAxes), innerAxes_(~invocation.outerAxes), type_(type),
        outerStrides_(invocation.outerStrides()) {
    constexpr int64_t width = kVectorBytes / sizeof(T);
    pitch_ = (pointCount(along(invocation.space, innerAxes_)) + width - 1) / width * width;
  }

  int64_t pitch() const { return pitch_; }
  int64_t rows() const { return std::ssize(positions_); }
  const T *row(int64_t i) const { return elements_.data() + i * pitch_; }
  /// What the row adds to the position of a result.
  int64_t position(int64_t i) const { return positions_[i]; }

  /// False if it holds that block's rows already.
  bool load(BodyEvaluator &body, const Space &block) {
    Space own = block;
    for (size_t axis = 0; axis < own.size(); ++axis)
      if (!cpu::holds(axes_ | batchAxes_ | innerAxes_, axis))
        own[axis] = {0, 1};
    if (!positions_.empty() && own == loaded_)
      return false;
    loaded_ = std::move(own);
    Strides strides = denseStrides(block, innerAxes_);
    Strides rowStrides = denseStrides(block, axes_);
    positions_.assign(1, 0);
    for (size_t axis = 0; axis < block.size(); ++axis) {
      if (cpu::holds(axes_, axis)) {
        strides[axis] = rowStrides[axis] * pitch_;
        spreadPositions(block[axis], outerStrides_[axis]);
      }
    }
    // The ends of the rows stay zero.
    elements_.resize(rows() * pitch_);
    body.fill(along(block, axes_ | innerAxes_), strides,
              {type_, std::as_writable_bytes(std::span(elements_))});
    return true;
  }

private:
  void spreadPositions(AxisRange range, int64_t stride) {
    int64_t count = rows() * range.size;
    positions_.resize(count);
    for (int64_t i = count; i-- > 0;)
      positions_[i] = positions_[i / range.size] + (range.begin + i % range.size) * stride;
  }

  Space loaded_;
  AxisSet axes_;
  AxisSet batchAxes_;
  AxisSet innerAxes_;
  DType type_;
  Strides outerStrides_;
  int64_t pitch_;
  std::vector<T> elements_;
  std::vector<int64_t> positions_;
};

template <int Rows, int Columns, class T>
void addDotProducts(const Panel<T> &left, int64_t row, const Panel<T> &right, int64_t column,
                    T *totals) {
  using Vector [[gnu::vector_size(kVectorBytes)]] = T;
  constexpr int width = kVectorBytes / sizeof(T);
  auto load = [](const T *elements) {
    Vector vector;
    std::memcpy(&vector, elements, sizeof(vector));
    return vector;
  };
  double wholes[Rows][Columns] = {};
  for (int64_t first = 0; first < left.pitch(); first += kTermsInRun) {
    Vector sums[Rows][Columns] = {};
    int64_t end = std::min(first + kTermsInRun, left.pitch());
    for (int64_t k = first; k < end; k += width)
      for (int i = 0; i < Rows; ++i)
        for (int j = 0; j < Columns; ++j)
          sums[i][j] += load(left.row(row + i) + k) * load(right.row(column + j) + k);
    for (int i = 0; i < Rows; ++i) {
      for (int j = 0; j < Columns; ++j) {
        T total = 0;
        for (int lane = 0; lane < width; ++lane)
          total += sums[i][j][lane];
        wholes[i][j] += total;
      }
    }
  }
  for (int i = 0; i < Rows; ++i)
    for (int j = 0; j < Columns; ++j)
      totals[left.position(row + i) + right.position(column + j)] += static_cast<T>(wholes[i][j]);
}

template <int Columns, class T>
void addColumns(const Panel<T> &left, const Panel<T> &right, int64_t column, T *totals) {
  int64_t row = 0;
  for (; row + 2 <= left.rows(); row += 2)
    addDotProducts<2, Columns>(left, row, right, column, totals);
  if (row < left.rows())
    addDotProducts<1, Columns>(left, row, right, column, totals);
}

template <class T> void addProduct(const Panel<T> &left, const Panel<T> &right, T *totals) {
  int64_t column = 0;
  for (; column + 4 <= right.rows(); column += 4)
    addColumns<4>(left, right, column, totals);
  for (; column < right.rows(); ++column)
    addColumns<1>(left, right, column, totals);
}

/// The left panel, transposed into strips.
class LeftStrips {
public:
  void pack(const Panel<float> &left) {
    strips_.resize((left.rows() + kStripWidth - 1) / kStripWidth * left.pitch());
    for (int64_t row = 0; row < left.rows(); row += kStripWidth)
      packStrip(stripAt(left, row), {left.row(row), 1, left.pitch()}, left.rows() - row);
  }

  void addProduct(const Panel<float> &left, const Panel<float> &right, float *totals) {
    for (int64_t row = 0; row < left.rows(); row += kStripWidth) {
      sums_.assign(right.rows(), {});
      addStripProduct(sums_, {right.row(0), right.pitch(), 1}, stripAt(left, row));
      for (int64_t lane = 0; lane < std::min(kStripWidth, left.rows() - row); ++lane)
        for (int64_t column = 0; column < right.rows(); ++column)
          totals[left.position(row + lane) + right.position(column)] += sums_[column][lane];
    }
  }

private:
  std::span<StripRow> stripAt(const Panel<float> &left, int64_t row) {
    return std::span(strips_).subspan(row / kStripWidth * left.pitch(), left.pitch());
  }

  std::vector<StripRow> strips_;
  std::vector<StripRow> sums_;
};

template <class T> struct PanelPair {
  Panel<T> left;
  Panel<T> right;
  LeftStrips strips;

  void add(const Space &block, std::vector<BodyEvaluator> &bodies, bool inStrips, T *totals) {
    bool isNew = left.load(bodies[0], block);
    right.load(bodies[1], block);
    if constexpr (std::is_same_v<T, float>) {
      if (inStrips && isNew)
        strips.pack(left);
      if (inStrips)
        return strips.addProduct(left, right, totals);
    }
    addProduct(left, right, totals);
  }
};

bool canSumInResult(const Invocation &invocation, DType type) {
  std::span<const std::byte> result = invocation.result.bytes;
  auto addressOf = [](std::span<const std::byte> bytes) {
    return reinterpret_cast<uintptr_t>(bytes.data());
  };
  return invocation.result.dtype == type && addressOf(result) % sizeOf(type) == 0 &&
         std::ranges::none_of(invocation.operands, [&](const Operand &operand) {
           return addressOf(operand.bytes) < addressOf(result) + result.size() &&
                  addressOf(result) < addressOf(operand.bytes) + operand.bytes.size();
         });
}

template <class T> void contractAs(Invocation &invocation, DType type) {
  AxisSet rightAxes = invocation.bodies[1].axesUsed() & invocation.outerAxes;
  AxisSet batchAxes = invocation.bodies[0].axesUsed() & rightAxes;
  AxisSet columnAxes = rightAxes & ~batchAxes;
  AxisSet rowAxes = invocation.outerAxes & ~rightAxes;
  auto countOf = [&](AxisSet axes) { return pointCount(along(invocation.space, axes)); };
  int64_t rows = countOf(rowAxes), columns = countOf(columnAxes);
  int64_t depth = std::max<int64_t>(countOf(~invocation.outerAxes), 1);
  bool inStrips = std::is_same_v<T, float> && std::min(rows, columns) >= kFewestRowsForStrips;

  // Dot products read the left panel again for every few columns, so it must fit the cache.
  int64_t panelRows = std::min((inStrips ? kLeftPanel : kBlockPoints) / depth, kMostPanelRows);
  // A left panel that is loaded for each block needs more columns to repay that.
  int64_t panelColumns = rows > panelRows ? std::min(kLeftPanel / depth, kMostPanelRows)
                                          : std::min(kRightPanel / depth, kMostRightRows);
  Blocks blocks(invocation.space);
  blocks.cut(batchAxes, 1).cut(rowAxes, panelRows).cut(columnAxes, panelColumns);
  auto points = static_cast<double>(pointCount(invocation.space));
  size_t workers = workersFor(
      points / std::min(kProductsPerOperation, static_cast<double>(std::min(rows, columns))));

  std::vector<T> apart(canSumInResult(invocation, type) ? 0 : countOf(invocation.outerAxes));
  std::span<std::byte> bytes =
      apart.empty() ? invocation.result.bytes : std::as_writable_bytes(std::span(apart));
  invocation.fill(2, {type, bytes});
  std::vector<PanelPair<T>> panels(workers, {{invocation, rowAxes | batchAxes, 0, type},
                                             {invocation, columnAxes, batchAxes, type}});
  invocation.share(
      blocks, workers, [&](const Space &block, std::vector<BodyEvaluator> &bodies, size_t worker) {
        panels[worker].add(block, bodies, inStrips, reinterpret_cast<T *>(bytes.data()));
      });
  if (!apart.empty())
    invocation.finish(apart, type);
}

} // namespace

void runContraction(Invocation &invocation) {
  if (invocation.bodies[0].type() == DType::F64)
    contractAs<double>(invocation, DType::F64);
  else
    contractAs<float>(invocation, DType::F32);
}

} // namespace pumice::cpu
