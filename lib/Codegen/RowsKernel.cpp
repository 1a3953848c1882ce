// Maps, pooling, depthwise convolution, and softmax or a norm in one kernel. Short loops are
// unrolled, so a row that several reductions read is loaded once and stays in registers.
#include "Kernels.h"

#include "pumice/IR/Edit.h"
#include "pumice/IR/Rewrite.h"
#include "pumice/Symbolic/Analysis.h"

#include <llvm/ADT/StringExtras.h>

#include <algorithm>
#include <bit>

namespace pumice::codegen {
namespace {

/// In scalar operations; more would strain the compilers and registers of small GPUs.
constexpr int64_t kLargestUnrolled = 1200;
/// A window with at most this many taps is left to one invocation.
constexpr int64_t kLargestWindow = 64;

constexpr int64_t kLongestRun = 4;
/// As many as keep one compute unit busy.
constexpr int64_t kBusyInvocations = 256;

int64_t powerOfTwoAbove(int64_t value) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::max<int64_t>(value, 1))));
}

std::string filled(std::string_view file, const std::map<std::string, std::string> &hooks) {
  std::string text;
  for (llvm::StringRef piece : llvm::split(glslFile(file), "${"))
    text += text.empty() ? piece.str()
                         : hooks.at(piece.split('}').first.str()) + piece.split('}').second.str();
  return text;
}

class RowsWriter {
public:
  RowsWriter(ShaderWriter &writer, const Kernel &kernel, int64_t fewerBy)
      : writer_(writer), kernel_(kernel), block_(writer),
        rowLanes_(kernel.rows.vectorized ? kLanes : 1), innerLanes_(chooseInnerLanes()),
        steps_(ceilDiv(kernel.inner.count(), innerLanes_)) {
    divideWork(std::max<int64_t>(typicalValue(kernel.rows.count()) / rowLanes_ / fewerBy, 1));
    shareWindows();
    chooseUnrolling();
  }

  Variant write(Expr chosen) {
    bool shuffles = parts_ > 1 && kernel_.inner.vectorized && hasShuffles(writer_.target());
    int64_t shuffled = shuffles ? std::min(parts_, writer_.target().subgroupSize) : 1;
    if (shuffles)
      writer_.useSubgroups();
    writer_.defineRanges(kernel_);
    writer_.define("ROW_LANES", rowLanes_);
    writer_.define("PARTS", parts_);
    writer_.define("SHUFFLED_PARTS", shuffled);
    writer_.define("PART_STRIDE", kernel_.inner.vectorized ? 1 : threads_ / parts_);

    findRows();
    if (parts_ > 1 && unrolledTrips_ && isLargeGpu())
      loadEarly();
    int64_t sharedBytes = 0;
    for (size_t number = 0; number < kernel_.reductions.size(); ++number) {
      reduce(number);
      DType type = kernel_.reductions[number].term.type();
      sharedBytes += parts_ > shuffled ? rowLanes_ * threads_ * (type == DType::I64 ? 8 : 4) : 0;
    }
    store();
    block_.finish("void main()");
    auto groups = [&](const auto &positions) {
      return slides_ ? ceilDiv(runs().count(), threads_ * kLanes)
                     : ceilDiv(positions[1], threads_ / parts_ * rowLanes_);
    };
    return writer_.finish(description(), threads_, sharedBytes, groups, chosen);
  }

private:
  std::string description() const {
    if (kernel_.reductions.empty())
      return "map";
    return slides_ ? concat("reduction, ", rowLanes_ / kLanes, " windows an invocation")
                   : concat("reduction, ", parts_, " invocations a row");
  }

  /// Two vectors at a time where that makes one 16-byte load of halves.
  int64_t chooseInnerLanes() const {
    if (!kernel_.inner.vectorized)
      return 1;
    bool narrow = std::ranges::any_of(loadsOf(kernel_.scalars()), [&](Scalar load) {
      return byteSize(writer_.storageOf(load->tensor).element) < 4;
    });
    Expr extent = kernel_.inner.variables.back()->operands[0];
    return narrow && provablyDivisible(extent, 2 * kLanes) ? 2 * kLanes : kLanes;
  }

  void divideWork(int64_t rows) {
    const Target &target = writer_.target();
    int64_t steps = typicalValue(steps_), largest = largestWorkgroup(target);
    while (largest > 1 && largest * rowLanes_ * 8 * std::ssize(kernel_.reductions) >
                              target.maxComputeSharedMemorySize)
      largest /= 2;
    // Enough invocations to fill the device, but no more steps each than keeps sums accurate.
    int64_t wanted = std::max(target.computeUnits * 512 / rows, steps / 256);
    if (kernel_.inner.vectorized && steps > 2) {
      int64_t subgroup = hasShuffles(target) ? target.subgroupSize : 16;
      parts_ = std::min(steps, std::max({subgroup, wanted / 2, steps / 256}));
    } else if (steps > kLargestWindow || (steps >= 16 && wanted >= 16)) {
      parts_ = std::min({wanted, steps / 8, largest / 4});
    }
    parts_ = std::min(powerOfTwoAbove(parts_), largest);
    int64_t spread = rows * parts_ >= target.computeUnits * 1024 ? 128 : 64;
    threads_ = std::min(
        std::max({spread, target.subgroupSize, parts_ * (kernel_.inner.vectorized ? 1 : 8)}),
        largest);
  }

  /// Overlapping windows read the same pixels, so an invocation takes a run of them where that
  /// leaves enough invocations.
  void shareWindows() {
    const std::vector<Expr> &rows = kernel_.rows.variables;
    if (parts_ > 1 || kernel_.reductions.size() != 1 || kernel_.inner.vectorized ||
        !kernel_.rows.vectorized || rows.size() < 2 || kernel_.inner.variables.empty() ||
        writer_.isWindowed() || std::ranges::any_of(kernel_.stores, &Store::perElement))
      return;
    Expr along = rows[rows.size() - 2], tap = kernel_.inner.variables.back();
    bool overlaps = std::ranges::any_of(loadsOf(kernel_.reductions[0].term), [&](Scalar load) {
      return std::ranges::any_of(load->index, [&](Expr position) {
        return position.uses(along->number) && position.uses(tap->number);
      });
    });
    int64_t spare = typicalValue(kernel_.rows.count()) / kLanes /
                    (writer_.target().computeUnits * kBusyInvocations);
    int64_t run = std::min({spare, kLongestRun, typicalValue(along->operands[0]) / 2});
    if (overlaps && run >= 2 && tap->operands[0].constant() &&
        along->operands[0].range().upper > kLongestRun) {
      slides_ = along;
      rowLanes_ *= static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(run)));
    }
  }

  /// The rows, with the variable that slides counting runs.
  LoopGroup runs() const {
    LoopGroup group = kernel_.rows;
    Expr &along = group.variables[group.variables.size() - 2];
    along = Expr::variable(along->number, ceilDiv(along->operands[0], rowLanes_ / kLanes));
    return group;
  }

  /// Those evaluated at each position of `inner`.
  std::vector<Scalar> repeatedBodies() const {
    std::vector<Scalar> repeated;
    for (const Reduction &reduction : kernel_.reductions)
      repeated.push_back(reduction.term);
    for (const Store &store : kernel_.stores)
      if (store.perElement)
        repeated.push_back(store.value);
    return repeated;
  }

  bool isLargeGpu() const { return writer_.target().computeUnits >= 32; }

  void chooseUnrolling() {
    auto size = static_cast<int64_t>(std::max<size_t>(partCount(repeatedBodies()), 1));
    int64_t affordable =
        kLargestUnrolled * (isLargeGpu() ? 4 : 1) / (size * rowLanes_ * innerLanes_);
    // Positions past the end are masked, but a window holds nothing for them to load.
    std::optional<int64_t> trips = upperBound(ceilDiv(steps_, parts_));
    if (trips && *trips <= affordable && !writer_.isWindowed())
      unrolledTrips_ = trips;
    else if (parts_ == 1 && !kernel_.inner.vectorized && !kernel_.inner.variables.empty())
      if (std::optional<int64_t> taps = kernel_.inner.variables.back()->operands[0].constant();
          taps && *taps <= affordable)
        stepsAtOnce_ = *taps;
  }

  void findRuns() {
    LoopGroup group = runs();
    block_.line("int row = WORKGROUP * THREADS + THREAD;");
    block_.line(concat("if (row >= ", writer_.size(floorDiv(group.count(), kLanes)), ") return;"));
    Expr row = block_.variable("row", floorDiv(group.count(), kLanes));
    for (int64_t lane = 0; lane < rowLanes_; ++lane) {
      Point &point = rows_.emplace_back(Point(kernel_).moved(group, row * kLanes + lane % kLanes));
      Expr &along = point.values[(*slides_)->number];
      along = along * (rowLanes_ / kLanes) + lane / kLanes;
      point.valid = both(point.valid, isLess(along, (*slides_)->operands[0]));
    }
  }

  void findRows() {
    if (kernel_.inner.vectorized)
      block_.line("int thread = THREAD, part = thread % PARTS, slot = thread / PARTS;");
    else
      block_.line("int thread = THREAD, part = thread / PART_STRIDE, slot = thread % PART_STRIDE;");
    part_ = block_.variable("part", parts_);
    step_ = block_.variable("step", floorDiv(steps_, stepsAtOnce_));
    if (slides_)
      return findRuns();
    block_.line("int row = ROWS_BEGIN / ROW_LANES + WORKGROUP * (THREADS / PARTS) + slot;");
    block_.line("bool live = row * ROW_LANES < ROWS_END;");
    // A spare invocation must still reach the barriers, so it repeats the last row.
    block_.line(parts_ == 1 ? "if (!live) return;" : "row = min(row, (ROWS_END - 1) / ROW_LANES);");
    Expr row = block_.variable("row", ceilDiv(kernel_.rows.count(), rowLanes_));
    for (int64_t lane = 0; lane < rowLanes_; ++lane)
      rows_.push_back(Point(kernel_).moved(kernel_.rows, row * rowLanes_ + lane));
  }

  /// Calls `visit` with the first position of each of this invocation's steps.
  void forEachStep(const std::function<void(Expr)> &visit) {
    if (unrolledTrips_) {
      for (int64_t trip = 0; trip < *unrolledTrips_; ++trip)
        visit((part_ + trip * parts_) * innerLanes_);
      return;
    }
    block_.open(concat("for (int step = part; step < ",
                       writer_.size(floorDiv(steps_, stepsAtOnce_)), "; step += PARTS)"));
    for (int64_t step = 0; step < stepsAtOnce_; ++step)
      visit((step_ * stepsAtOnce_ + step) * innerLanes_);
    block_.close();
  }

  /// Drivers move no load across the exchange of partial results, so each reduction and then the
  /// epilogue would wait for memory anew.
  void loadEarly() {
    auto load = [&](Scalar body, const Point &point) {
      for (Scalar part : loadsOf(body))
        if (std::ranges::none_of(part->index, [](Expr position) { return position->hasIndirect; }))
          block_.value(point.evaluate(part));
    };
    forEachStep([&](Expr position) {
      for (const Point &row : rows_)
        for (int64_t lane = 0; lane < innerLanes_; ++lane)
          for (Scalar body : repeatedBodies())
            load(body, row.moved(kernel_.inner, position + lane));
    });
    for (const Store &store : kernel_.stores)
      for (size_t row = 0; row < rows_.size() && !store.perElement; ++row)
        load(store.value, rows_[row]);
  }

  void accumulate(const Reduction &reduction, const std::string &total, const Point &point,
                  int64_t rowLane) {
    Scalar term = point.evaluate(renumberPartials(reduction.term, rowLanes_, rowLane));
    std::string next;
    if (reduction.combine == Combine::Sum && term.op() == ScalarOp::Mul &&
        isFloating(term.type())) {
      std::string a = block_.factor(term.operand(0)), b = block_.factor(term.operand(1));
      next = concat("fma(", a, ", ", b, ", ", total, ")");
    } else {
      next = concat(
          "combine", &reduction - kernel_.reductions.data(), "(", total, ", ",
          reduction.combine == Combine::Product ? block_.factor(term) : block_.value(term), ")");
    }
    if (provably(point.valid))
      block_.line(concat(total, " = ", next, ";"));
    else
      block_.line(concat(total, " = mix(", total, ", ", next, ", ",
                         term.type() == DType::I64 ? "bvec2(" : "(", block_.condition(point.valid),
                         "));"));
  }

  void reduce(size_t number) {
    const Reduction &reduction = kernel_.reductions[number];
    DType type = reduction.term.type();
    std::string totals = concat("totals", number), combine = concat("combine", number);
    addCombineFunction(writer_, combine, reduction.combine, type);
    std::vector<std::string> starts(rowLanes_, block_.value(identityOf(reduction.combine, type)));
    block_.line(
        concat(glslType(type), " ", totals, "[] = ", glslType(type), "[](", join(starts), ");"));
    forEachStep([&](Expr position) {
      for (int64_t row = 0; row < rowLanes_; ++row)
        for (int64_t lane = 0; lane < innerLanes_; ++lane)
          accumulate(reduction, concat(totals, "[", row, "]"),
                     rows_[row].moved(kernel_.inner, position + lane), row);
    });
    if (parts_ > 1) {
      std::string name = concat("combineParts", number);
      writer_.add(
          filled("combine.glsl", {{"NAME", name}, {"TYPE", glslType(type)}, {"COMBINE", combine}}));
      block_.line(concat(name, "(", totals, ", thread, part);"));
    }
    for (int64_t row = 0; row < rowLanes_; ++row)
      block_.bindPartial(number * rowLanes_ + row, concat(totals, "[", row, "]"));
  }

  void storeIfValid(const Store &store, std::span<const Point> points,
                    std::span<const int64_t> rowOfLane) {
    if (points[0].valid == 0)
      return;
    bool guarded = !provably(points[0].valid);
    if (guarded)
      block_.open(concat("if (", block_.condition(points[0].valid), ")"));
    storeVector(block_, store, points, rowLanes_, rowOfLane);
    if (guarded)
      block_.close();
  }

  void storeElements(const Store &store, Expr position) {
    std::vector<Point> points;
    if (!kernel_.inner.vectorized) {
      for (const Point &row : rows_)
        points.push_back(row.moved(kernel_.inner, position));
      storeIfValid(store, points, kEachLane);
      return;
    }
    for (int64_t row = 0; row < rowLanes_; ++row) {
      points.clear();
      for (int64_t lane = 0; lane < innerLanes_; ++lane)
        points.push_back(rows_[row].moved(kernel_.inner, position + lane));
      for (int64_t first = 0; first < innerLanes_; first += kLanes)
        storeIfValid(store, std::span(points).subspan(first, kLanes),
                     std::array{row, row, row, row});
    }
  }

  void store() {
    if (parts_ > 1)
      block_.line("if (!live) return;");
    if (std::ranges::any_of(kernel_.stores, &Store::perElement))
      forEachStep([&](Expr position) {
        for (const Store &store : kernel_.stores)
          if (store.perElement)
            storeElements(store, position);
      });
    if (parts_ > 1)
      block_.line("if (part != 0) return;");
    for (const Store &store : kernel_.stores)
      for (int64_t first = 0; first < rowLanes_ && !store.perElement; first += kLanes)
        storeIfValid(store, std::span(rows_).subspan(first, std::min(rowLanes_, kLanes)),
                     std::array{first, first + 1, first + 2, first + 3});
  }

  static constexpr std::array<int64_t, kLanes> kEachLane = {0, 1, 2, 3};

  ShaderWriter &writer_;
  const Kernel &kernel_;
  Block block_;
  int64_t rowLanes_;
  int64_t innerLanes_;
  Expr steps_;
  /// Invocations that share a row, and that make a workgroup.
  int64_t parts_ = 1;
  int64_t threads_ = 0;
  std::optional<int64_t> unrolledTrips_;
  /// In a loop: a whole row of a window at a time.
  int64_t stepsAtOnce_ = 1;
  /// The variable along which an invocation takes a run of windows.
  std::optional<Expr> slides_;
  Expr part_, step_;
  std::vector<Point> rows_;
};

} // namespace

Variant writeRows(ShaderWriter &writer, const Kernel &kernel, Expr chosen, int64_t fewerBy) {
  return RowsWriter(writer, kernel, fewerBy).write(chosen);
}

} // namespace pumice::codegen
