// A product whose operands are both signed bytes, as `useIntegerProducts` leaves them.
#include "Families/Tiles.h"

namespace pumice::schedule {
namespace {

struct ByteTiles {
  static constexpr KernelKind kKernel = KernelKind::Product;
  static constexpr std::string_view kName = "bytes";
  static constexpr std::array kParameters = {"cell", "packed"};
  /// An invocation takes so many rows by four columns.
  int64_t cell;
  /// With the device's own dot product of four bytes.
  int64_t packed;

  static constexpr int64_t kThreads = 128, kColumns = 32, kSlabWords = 16;
  static constexpr int64_t kRowCells = kThreads / (kColumns / kLanes);

  Tile tile() const {
    return {cell * kRowCells, kColumns, 4 * kSlabWords, kRowCells, kColumns / kLanes, 1, 1};
  }
  int64_t sharedBytes() const { return (tile().m + kColumns) * (kSlabWords + 1) * 4; }

  static std::vector<ByteTiles> candidates(const Work &work) {
    if (!multipliesBytes(work.kernel))
      return {};
    int64_t packed = work.target.has(format::kIntegerDotProduct) ? 1 : 0;
    return {{4, packed}, {2, packed}, {1, packed}};
  }

  Needs needs(const Work &work) const {
    Needs needs{.invocations = kThreads,
                .sharedBytes = sharedBytes(),
                .registers = 32 + 6 * cell,
                .code = 2 * (cell + 2) * work.operandCode +
                        cell * kLanes * (kSlabWords + work.storeCode),
                .longest = work.innerSteps(tile().k)};
    if (packed != 0)
      needs.features.insert(format::kIntegerDotProduct);
    return needs;
  }

  double cost(const Work &work) const {
    return costOfTile(tile(), work, needs(work), work.rates().floatProducts, 1,
                      {.work = packed != 0 ? 0.25 : 1});
  }

  Recipe recipe(const Work &work) const {
    Recipe recipe{{"integer_product.glsl"}, constantsOfTile(tile(), work), OperandForm::Bytes};
    recipe.constants.insert(recipe.constants.end(),
                            {{"PACKED_DOT", packed}, {"CELL", cell}, {"WORDS_K", kSlabWords}});
    return recipe;
  }

  Expr workgroups(const Work & /*work*/, const Positions &positions) const {
    return tilesIn(positions, tile().m, kColumns);
  }
};
const Registration<ByteTiles> kByteTiles;

} // namespace

bool takesByteTiles(const Target &target) {
  return isWithinLimits({ByteTiles::kThreads, ByteTiles{1, 0}.sharedBytes()}, target);
}

} // namespace pumice::schedule
