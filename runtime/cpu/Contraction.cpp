// Every contraction is one GEMM: the bodies fill panels of rows, whose dot products are summed.
#include "Primitives.h"

#include <cstring>

namespace pumice::cpu {
namespace {

constexpr int64_t kVectorBytes = 16;
/// Elements in a panel. The left one stays in cache while the right one streams past it.
constexpr int64_t kLeftPanel = int64_t{1} << 16;
constexpr int64_t kRightPanel = int64_t{1} << 20;

template <class T> class Panel {
public:
  /// `axes` tell the panel's rows apart.
  Panel(const Invocation &invocation, BodyEvaluator &body, AxisSet axes, DType type)
      : body_(body), axes_(axes), innerAxes_(~invocation.outerAxes), type_(type),
        outerStrides_(invocation.outerStrides()) {
    constexpr int64_t width = kVectorBytes / sizeof(T);
    pitch_ = (pointCount(along(invocation.space, innerAxes_)) + width - 1) / width * width;
  }

  int64_t pitch() const { return pitch_; }
  int64_t rows() const { return std::ssize(positions_); }
  const T *row(int64_t i) const { return elements_.data() + i * pitch_; }
  /// What the row adds to the position of a result.
  int64_t position(int64_t i) const { return positions_[i]; }

  void load(const Space &block) {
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
    body_.fill(along(block, axes_ | innerAxes_), strides,
               {type_, std::as_writable_bytes(std::span(elements_))});
  }

private:
  void spreadPositions(AxisRange range, int64_t stride) {
    int64_t count = rows() * range.size;
    positions_.resize(count);
    for (int64_t i = count; i-- > 0;)
      positions_[i] = positions_[i / range.size] + (range.begin + i % range.size) * stride;
  }

  BodyEvaluator &body_;
  AxisSet axes_;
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
  Vector sums[Rows][Columns] = {};
  for (int64_t k = 0; k < left.pitch(); k += width)
    for (int i = 0; i < Rows; ++i)
      for (int j = 0; j < Columns; ++j)
        sums[i][j] += load(left.row(row + i) + k) * load(right.row(column + j) + k);
  for (int i = 0; i < Rows; ++i) {
    for (int j = 0; j < Columns; ++j) {
      T total = 0;
      for (int lane = 0; lane < width; ++lane)
        total += sums[i][j][lane];
      totals[left.position(row + i) + right.position(column + j)] += total;
    }
  }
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

template <class T> void contractAs(Invocation &invocation, DType type) {
  AxisSet rightAxes = invocation.bodies[1].axesUsed() & invocation.outerAxes;
  AxisSet batchAxes = invocation.bodies[0].axesUsed() & rightAxes;
  AxisSet columnAxes = rightAxes & ~batchAxes;
  AxisSet rowAxes = invocation.outerAxes & ~rightAxes;

  std::vector<T> totals = invocation.tabulate<T>(2, type);
  Panel<T> left(invocation, invocation.bodies[0], rowAxes | batchAxes, type);
  Panel<T> right(invocation, invocation.bodies[1], columnAxes, type);
  // With no inner points there is no block, so nothing divides by a pitch of 0.
  forEachBlock(invocation.space, batchAxes, 1, [&](const Space &batch) {
    forEachBlock(batch, columnAxes, kRightPanel / right.pitch(), [&](const Space &columns) {
      right.load(columns);
      forEachBlock(columns, rowAxes, kLeftPanel / left.pitch(), [&](const Space &rows) {
        left.load(rows);
        addProduct(left, right, totals.data());
      });
    });
  });
  invocation.finish(totals, type);
}

} // namespace

void runContraction(Invocation &invocation) {
  if (invocation.bodies[0].type() == DType::F64)
    contractAs<double>(invocation, DType::F64);
  else
    contractAs<float>(invocation, DType::F32);
}

} // namespace pumice::cpu
