// The loops of maps, pooling, depthwise convolution, softmax or a norm, and of a recurrence's step.
#include "Accumulate.h"
#include "Kernels.h"

#include "pumice/IR/Rewrite.h"
#include "pumice/Symbolic/Analysis.h"

#include <llvm/ADT/StringExtras.h>

#include <algorithm>

namespace pumice::codegen {
namespace {

std::string filled(std::string_view file, const std::map<std::string, std::string> &hooks) {
  std::string text;
  for (llvm::StringRef piece : llvm::split(glslFile(file), "${"))
    text += text.empty() ? piece.str()
                         : hooks.at(piece.split('}').first.str()) + piece.split('}').second.str();
  return text;
}

class RowsWriter {
public:
  explicit RowsWriter(ShaderWriter &writer)
      : writer_(writer), kernel_(writer.kernel()), loops_(writer.recipe().loops), block_(writer),
        rowLanes_(loops_.rowLanes), innerLanes_(loops_.innerLanes), parts_(loops_.parts),
        steps_(floorDiv(ceilDiv(kernel_.inner.count(), innerLanes_), loops_.stepsAtOnce)),
        group_(isOneTurn() ? "group" : "WORKGROUP") {}

  void write() {
    writer_.define("ROW_LANES", rowLanes_);
    writer_.define("PARTS", parts_);
    writer_.define("SHUFFLED_PARTS", loops_.shuffledParts);
    writer_.define("PART_STRIDE", kernel_.inner.vectorized ? "1" : "(THREADS / PARTS)");
    findRows();
    if (loops_.holdsWeights)
      openTurns();
    if (writer_.recipe().loadsEarly)
      loadEarly();
    for (size_t first = 0; size_t count : kernel_.reductionsInPasses()) {
      reduce(first, first + count);
      first += count;
    }
    if (loops_.holdsWeights)
      closeTurns();
    else
      store();
    block_.finish(isOneTurn() ? "void advance(int turn, int group)" : "void main()");
  }

private:
  bool recurs() const { return kernel_.kind == KernelKind::Recurrence; }
  /// Whether it writes the hook of recurrence.glsl.
  bool isOneTurn() const { return recurs() && !loops_.holdsWeights; }

  void findRuns() {
    LoopGroup group = runsOf(kernel_, loops_);
    Expr sliding = kernel_.rows.variables[kernel_.rows.variables.size() - 2];
    block_.line("int row = WORKGROUP * THREADS + THREAD;");
    block_.line(concat("if (row >= ", writer_.size(floorDiv(group.count(), kLanes)), ") return;"));
    Expr row = block_.variable("row", floorDiv(group.count(), kLanes));
    for (int64_t lane = 0; lane < rowLanes_; ++lane) {
      Point &point = rows_.emplace_back(Point(kernel_).moved(group, row * kLanes + lane % kLanes));
      Expr &along = point.values[sliding->number];
      along = along * (rowLanes_ / kLanes) + lane / kLanes;
      point.valid = both(point.valid, isLess(along, sliding->operands[0]));
    }
  }

  void findRows() {
    if (kernel_.inner.vectorized)
      block_.line("int thread = THREAD, part = thread % PARTS, slot = thread / PARTS;");
    else
      block_.line("int thread = THREAD, part = thread / PART_STRIDE, slot = thread % PART_STRIDE;");
    part_ = block_.variable("part", parts_);
    step_ = block_.variable("step", steps_);
    if (loops_.slides())
      return findRuns();
    block_.line(
        concat("int row = ROWS_BEGIN / ROW_LANES + ", group_, " * (THREADS / PARTS) + slot;"));
    block_.line("bool live = row * ROW_LANES < ROWS_END;");
    // A spare invocation must still reach the barriers, so it repeats the last row.
    block_.line(parts_ == 1 ? "if (!live) return;" : "row = min(row, (ROWS_END - 1) / ROW_LANES);");
    Expr row = block_.variable("row", ceilDiv(kernel_.rows.count(), rowLanes_));
    Point start(kernel_);
    if (recurs()) {
      block_.line(isOneTurn() ? "int batch = BATCH_BEGIN + turn;" : "int batch = BATCH_BEGIN;");
      start = start.moved(kernel_.batch, block_.variable("batch", kernel_.batch.count()));
    }
    for (int64_t lane = 0; lane < rowLanes_; ++lane)
      rows_.push_back(start.moved(kernel_.rows, row * rowLanes_ + lane));
  }

  /// Rows whose limits differ share the loop of the longest.
  std::string endOfSteps() {
    if (!kernel_.limit)
      return writer_.size(steps_);
    Scalar most = Scalar::integer(0, DType::I32);
    for (const Point &row : rows_)
      most = max(most, row.evaluate(*kernel_.limit));
    return block_.value(
        min((most + (innerLanes_ - 1)) / innerLanes_, Scalar::of(steps_, DType::I32)));
  }

  /// Calls `visit` with the first position of each of this invocation's steps.
  void forEachStep(const std::function<void(Expr)> &visit) {
    if (loops_.unrolledSteps) {
      for (int64_t trip = 0; trip < *loops_.unrolledSteps; ++trip)
        visit((part_ + trip * parts_) * innerLanes_);
      return;
    }
    block_.open(concat("for (int step = part; step < ", endOfSteps(), "; step += PARTS)"));
    for (int64_t step = 0; step < loops_.stepsAtOnce; ++step)
      visit((step_ * loops_.stepsAtOnce + step) * innerLanes_);
    block_.close();
  }

  void loadParts(Scalar body, const Point &point, const std::function<bool(Scalar)> &isWanted) {
    for (Scalar part : loadsOf(body))
      if (isWanted(part) &&
          std::ranges::none_of(part->index, [](Expr position) { return position->hasIndirect; }))
        block_.value(point.evaluate(part));
  }

  void loadTerms(const std::function<bool(Scalar)> &isWanted) {
    forEachStep([&](Expr position) {
      for (const Point &row : rows_)
        for (int64_t lane = 0; lane < innerLanes_; ++lane)
          for (Scalar body : kernel_.repeatedBodies())
            loadParts(body, row.moved(kernel_.inner, position + lane), isWanted);
    });
  }

  /// Drivers move no load across the exchange of partial results, so each reduction and then the
  /// epilogue would wait for memory anew.
  void loadEarly() {
    auto any = [](Scalar /*load*/) { return true; };
    loadTerms(any);
    for (const Store &store : kernel_.stores)
      for (size_t row = 0; row < rows_.size() && !store.perElement; ++row)
        loadParts(store.value, rows_[row], any);
  }

  void openTurns() {
    loadTerms([&](Scalar load) {
      auto isUsed = [&](Expr variable) { return load.uses(variable->number); };
      return std::ranges::count(kernel_.stores, load->tensor, &Store::tensor) == 0 &&
             std::ranges::any_of(kernel_.rows.variables, isUsed) &&
             std::ranges::none_of(kernel_.batch.variables, isUsed);
    });
    block_.open("[[dont_unroll]] for (; batch < BATCH_END; ++batch)");
  }

  void closeTurns() {
    block_.open("if (live && part == 0)");
    storeRows();
    block_.close();
    block_.line("memoryBarrierBuffer();");
    block_.line("barrier();");
    block_.close();
  }

  /// One pass over the row.
  void reduce(size_t first, size_t end) {
    for (size_t number = first; number < end; ++number)
      startTotals(number);
    forEachStep([&](Expr position) {
      for (size_t number = first; number < end; ++number)
        addToTotals(number, position);
    });
    for (size_t number = first; number < end; ++number)
      finishTotals(number);
  }

  static std::string totalsOf(size_t number) { return concat("totals", number); }
  static std::string combineOf(size_t number) { return concat("combine", number); }

  void startTotals(size_t number) {
    const auto &[combine, term] = kernel_.reductions[number];
    std::string type = glslType(term.type());
    addCombineFunction(writer_, combineOf(number), combine, term.type());
    std::vector<std::string> starts(rowLanes_, block_.value(identityOf(combine, term.type())));
    block_.line(concat(type, " ", totalsOf(number), "[] = ", type, "[](", join(starts), ");"));
  }

  void addToTotals(size_t number, Expr position) {
    const auto &[combine, term] = kernel_.reductions[number];
    for (int64_t row = 0; row < rowLanes_; ++row) {
      std::vector<Term> terms;
      for (int64_t lane = 0; lane < innerLanes_; ++lane) {
        Point point = rows_[row].moved(kernel_.inner, position + lane);
        terms.push_back({point.evaluate(renumberPartials(term, rowLanes_, row)), point.valid});
      }
      accumulate(block_, combine, combineOf(number), concat(totalsOf(number), "[", row, "]"),
                 terms);
    }
  }

  void finishTotals(size_t number) {
    if (parts_ > 1) {
      std::string name = concat("combineParts", number);
      writer_.add(
          filled("combine.glsl", {{"NAME", name},
                                  {"TYPE", glslType(kernel_.reductions[number].term.type())},
                                  {"COMBINE", combineOf(number)}}));
      block_.line(concat(name, "(", totalsOf(number), ", thread, part);"));
    }
    for (int64_t row = 0; row < rowLanes_; ++row)
      block_.bindPartial(number * rowLanes_ + row, concat(totalsOf(number), "[", row, "]"));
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
    storeRows();
  }

  void storeRows() {
    for (const Store &store : kernel_.stores)
      for (int64_t first = 0; first < rowLanes_ && !store.perElement; first += kLanes)
        storeIfValid(store, std::span(rows_).subspan(first, std::min(rowLanes_, kLanes)),
                     std::array{first, first + 1, first + 2, first + 3});
  }

  static constexpr std::array<int64_t, kLanes> kEachLane = {0, 1, 2, 3};

  ShaderWriter &writer_;
  const Kernel &kernel_;
  const RowLoops &loops_;
  Block block_;
  int64_t rowLanes_;
  int64_t innerLanes_;
  int64_t parts_;
  Expr steps_;
  /// What numbers the workgroup.
  std::string_view group_;
  Expr part_, step_;
  std::vector<Point> rows_;
};

} // namespace

void writeRows(ShaderWriter &writer) { RowsWriter(writer).write(); }

} // namespace pumice::codegen
