#include "Operators/Windows.h"

namespace pumice::onnx {

Windows::Windows(Node &node, Shape kernel) : kernel(std::move(kernel)) {
  auto read = [&](const char *name, size_t length, int64_t least) {
    Ints numbers = node.integers(name, Ints(length, least));
    expect(numbers.size() == length &&
               std::ranges::all_of(
                   numbers, [&](int64_t number) { return number >= least && number <= INT32_MAX; }),
           "its ", name, " are [", join(numbers), "]");
    return Shape(numbers.begin(), numbers.end());
  };
  expect(count() > 0, "its kernel has no axes");
  strides = read("strides", count(), 1);
  dilations = read("dilations", count(), 1);
  Shape pads = read("pads", 2 * count(), 0);
  before = sizesBetween(pads, 0, count());
  after = sizesBetween(pads, count(), pads.size());
  roundsUp = node.flag("ceil_mode");
}

Windows Windows::ofPooling(Node &node, const Value &x) {
  Ints kernel = node.integers("kernel_shape");
  expect(kernel.size() + 2 == x.rank(), "its kernel has ", kernel.size(), " axes for rank ",
         x.rank());
  Windows windows(node, {kernel.begin(), kernel.end()});
  windows.padAutomatically(node, x);
  return windows;
}

void Windows::sharePadding(size_t axis, Expr total, const std::string &autoPad) {
  before[axis] = autoPad == "SAME_UPPER" ? floorDiv(total, 2) : ceilDiv(total, 2);
  after[axis] = total - before[axis];
}

void Windows::padAutomatically(Node &node, const Value &x) {
  std::string mode = node.text("auto_pad", "NOTSET");
  if (mode == "NOTSET" || mode.empty())
    return;
  expect(mode == "VALID" || mode == "SAME_UPPER" || mode == "SAME_LOWER", "its auto_pad is '", mode,
         "'");
  for (size_t axis = 0; axis < count(); ++axis) {
    Expr size = x.size(axisOf(axis));
    Expr covered = (ceilDiv(size, strides[axis]) - 1) * strides[axis] + reach(axis);
    sharePadding(axis, mode == "VALID" ? 0 : max(covered - size, 0), mode);
  }
}

Shape Windows::paddingUsedAfter(const Value &x) const {
  Shape used;
  for (size_t axis = 0; axis < count(); ++axis) {
    Expr end = before[axis] + x.size(axisOf(axis)), room = end + after[axis] - reach(axis);
    // A window that would start in the trailing padding is dropped.
    Expr last = roundsUp ? min(ceilDiv(room, strides[axis]), floorDiv(end - 1, strides[axis]))
                         : floorDiv(room, strides[axis]);
    used.push_back(last * strides[axis] + reach(axis) - end);
  }
  return used;
}

Value sumWindows(const Value &x, const Windows &windows) {
  Value sums = pad(x, windows.before, windows.paddingUsedAfter(x));
  for (size_t axis = 0; axis < windows.count(); ++axis) {
    Expr reach = windows.reach(axis);
    Value spans =
        call("unfold", {sums, x.wrap(windows.axisOf(axis)), reach, windows.strides[axis]});
    sums = sum(slice(spans, -1, 0, reach, windows.dilations[axis]), {-1});
  }
  return sums;
}

} // namespace pumice::onnx
