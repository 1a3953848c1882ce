// One kernel applies updates that may collide one after another. With many, they are sorted by
// destination and each destination combines its own; or, where the last wins, it finds that one.
#include "Families.h"

#include "pumice/IR/Ordering.h"
#include "pumice/IR/Ramps.h"

#include <algorithm>
#include <cmath>

namespace pumice::algorithms {
namespace {

/// Dispatches that a sort of the updates takes, roughly.
constexpr double kSortingDispatches = 12;

/// The updates as a list of slices. An axis that they walk one to one lies within a slice.
class UpdateList {
public:
  explicit UpdateList(const Value &whole)
      : whole_(whole), scatter_(whole.get<prim::Scatter>()), at_(scatter_.destinationIndex()) {
    for (Expr variable : whole.innerVariables()) {
      if (variable.kind() != ExprKind::Variable)
        continue;
      size_t axis = std::ranges::find(at_, variable) - at_.begin();
      auto uses = [&](Expr position) { return position.uses(variable->number); };
      if (axis < at_.size() && whole.shape[axis] == variable->operands[0] &&
          std::ranges::count_if(at_, uses) == 1 && !scatter_.mask.uses(variable->number)) {
        sliceAxes_[axis] = variable;
      } else {
        listed_.push_back(variable);
        extents_.push_back(variable->operands[0]);
      }
    }
  }

  Expr length() const { return product(extents_); }
  Expr destinations() const { return product(outsideSlice(whole_.shape)); }
  /// The number of the destination that holds the element `at`.
  Expr destinationOf(const Index &at) const {
    return linearize(outsideSlice(at), outsideSlice(whole_.shape));
  }

  /// The i32 destination of an update, or `destinations()` for one that is masked.
  Scalar target(Expr update) const {
    Rewriter placed = Rewriter::substituting(valuesAt(update, Index(whole_.rank())));
    Index at = placed(at_);
    Expr inside = isInside(outsideSlice(at), outsideSlice(whole_.shape));
    Scalar applies = placed(scatter_.mask);
    Scalar position = checkedOnlyWhere(Scalar::of(destinationOf(at), DType::I32), applies);
    // An index is checked even where its axis has one position, and so drops out of the number.
    for (Expr along : at)
      if (along->hasIndirect)
        position =
            min(position, checkedOnlyWhere(Scalar::of(along, DType::I32), applies) | INT32_MAX);
    return select(applies & holds(inside), position, Scalar::of(destinations(), DType::I32));
  }

  /// What an update brings to the element `at`. Its checks hold only where it is `real`.
  Scalar value(Scalar update, const Index &at, Scalar real) const {
    return checkedOnlyWhere(
        substitute(scatter_.update, valuesAt(indirectIndex(update, length()), at)), real);
  }

private:
  static Scalar checkedOnlyWhere(Scalar body, Scalar applies) {
    return Rewriter([&](Scalar part) {
      return part.op() == ScalarOp::Check
                 ? Scalar::check(part.operand(0), part.operand(1) | ~applies, part->message)
                 : part;
    })(body);
  }

  Index outsideSlice(const Index &index) const {
    Index kept;
    for (size_t axis = 0; axis < index.size(); ++axis)
      if (!sliceAxes_.contains(axis))
        kept.push_back(index[axis]);
    return kept;
  }

  Index valuesAt(Expr update, const Index &at) const {
    Index values(whole_.extents().size()), digits = delinearize(update, extents_);
    for (size_t digit = 0; digit < digits.size(); ++digit)
      values[listed_[digit]->number] = digits[digit];
    for (auto [axis, variable] : sliceAxes_)
      values[variable->number] = at[axis];
    return values;
  }

  const Value &whole_;
  const prim::Scatter &scatter_;
  Index at_;
  std::map<size_t, Expr> sliceAxes_;
  Index listed_;
  Shape extents_;
};

/// Updates that are constant are combined while lowering, which a sort would only slow.
Tensor scatterByFolding(Builder &b, const Value &whole) {
  const auto &scatter = whole.get<prim::Scatter>();
  DType type = scatter.update.type();
  prim::Scatter totals = scatter, met = scatter;
  totals.initial = identityOf(scatter.combine, type);
  met.combine = Combine::Replace;
  met.initial = Scalar::boolean(false);
  met.update = Scalar::boolean(true);
  Tensor total = b.add(whole.shape, type, totals), isMet = b.add(whole.shape, DType::Bool, met);
  return b.map(whole.shape, whole.dtype, [&](const Index &at) {
    return select(isMet(at), combined(scatter.combine, scatter.initial, total(at)),
                  scatter.initial);
  });
}

bool hasConstantUpdates(const Job &job, prim::Scatter scatter) {
  scatter.initial = Scalar::integer(0, scatter.update.type());
  Graph alone{{{.dtype = job.value.dtype, .shape = job.value.shape, .primitive = scatter}}};
  return alone.isFixed(0) && std::ranges::all_of(loadsOf(bodiesOf(scatter)), [&](Scalar load) {
           return load->tensor < job.constant.size() && job.constant[load->tensor];
         });
}

Tensor scatterBySegments(Builder &b, const Value &whole) {
  const auto &scatter = whole.get<prim::Scatter>();
  UpdateList updates(whole);
  Expr length = updates.length();
  Tensor targets =
      b.map({length}, DType::I32, [&](const Index &at) { return updates.target(at[0]); });
  Tensor order = b.sort({length}, 0, false, targets);
  Tensor sorted = b.map({length}, DType::I32, [&](const Index &at) {
    return targets({indirectIndex(order(at), length)});
  });
  Tensor starts = b.map({updates.destinations() + 1}, DType::I32, [&](const Index &at) {
    return partitionPoint(
        length, [&](Expr place) { return isLess(sorted({place}), Scalar::of(at[0], DType::I32)); });
  });

  Index at = whole.outerVariables();
  Scalar start = starts({updates.destinationOf(at)});
  Scalar count = starts({updates.destinationOf(at) + 1}) - start;
  Scalar step = Scalar::of(Expr::variable(whole.rank(), length), DType::I32),
         real = isLess(step, count);
  Scalar update = updates.value(order({indirectIndex(start + step, length)}), at, real);
  Scalar term = select(real, update, identityOf(scatter.combine, update.type()));
  Tensor totals =
      b.add(whole.shape, update.type(), prim::Reduce{scatter.combine, {length}, term, count});
  return b.map(whole.shape, whole.dtype, [&](const Index &) {
    return select(isLess(0, count), combined(scatter.combine, scatter.initial, totals(at)),
                  scatter.initial);
  });
}

Tensor scatterByLastWriter(Builder &b, const Value &whole) {
  UpdateList updates(whole);
  Expr places = updates.destinations() + 1;
  Tensor last = b.scatter(
      Combine::Max, {places}, DType::I32,
      [](const Index &) { return Scalar::integer(-1, DType::I32); }, {updates.length()},
      [&](const Index &at) {
        return Builder::Update{{indirectIndex(updates.target(at[0]), places)},
                               Scalar::of(at[0], DType::I32)};
      });
  return b.map(whole.shape, whole.dtype, [&](const Index &at) {
    Scalar winner = last({updates.destinationOf(at)}), real = isAtMost(0, winner);
    return select(real, updates.value(winner, at, real), whole.get<prim::Scatter>().initial);
  });
}

} // namespace

Offers offersFor(const Job &job, const prim::Scatter &scatter) {
  const Value &whole = job.value;
  Expr colliding = 1;
  for (Expr variable : whole.innerVariables())
    if (variable.kind() == ExprKind::Variable && !separatesUpdates(job.graph, scatter, variable))
      colliding *= variable->operands[0];
  if (colliding == 1 || product(whole.shape) == 0 || product(scatter.inner) == 0 ||
      combinesAtomically(scatter.combine, whole.dtype))
    return {};

  // State is updated in place by the one kernel, while the others would copy all of it.
  bool inPlace = scatter.initial.op() == ScalarOp::Load &&
                 job.graph[scatter.initial->tensor].is<prim::State>();
  double serial = inPlace ? likelyCount({colliding}) : static_cast<double>(fearedLength(colliding));
  double elements = likelyCount(whole.shape), updates = likelyCount(scatter.inner);
  Offers offers{concat("scatter ", scatter.combine, " ", std::llround(serial), " into ",
                       std::llround(elements), inPlace ? " in place" : "")};
  offers.legal.push_back({{{"ordered"}, serial * job.rates.memoryLatency}});
  // An update that loses, or that has nowhere to go, is never computed, so it could not be checked.
  bool mayBeEmpty = product(whole.shape).range().lower == 0;
  if (!job.fitsBindings() || (mayBeEmpty && product(scatter.inner).range().lower > 0) ||
      (scatter.combine == Combine::Replace && contains(scatter.update, ScalarOp::Check)))
    return offers;
  double moving = job.streaming(updates + elements * (inPlace ? 16 : 1));
  if (scatter.combine == Combine::Replace)
    offers.legal.push_back({{{"last-writer"}, moving + (inPlace ? 32 : 2) * job.rates.dispatch},
                            [&whole](Builder &b) { return scatterByLastWriter(b, whole); }});
  else if (hasConstantUpdates(job, scatter))
    offers.legal.push_back({{{"folded"}, moving + job.rates.dispatch},
                            [&whole](Builder &b) { return scatterByFolding(b, whole); }});
  else
    offers.legal.push_back({{{"segments"}, moving + kSortingDispatches * job.rates.dispatch},
                            [&whole](Builder &b) { return scatterBySegments(b, whole); }});
  return offers;
}

} // namespace pumice::algorithms
