// A function as kernels, with the memory that they work on and the steps that run them.
#pragma once

#include "pumice/Algorithms/Algorithms.h"
#include "pumice/Fusion/Kernel.h"
#include "pumice/Partition/Partition.h"
#include "pumice/Precision/Precision.h"

#include <map>

namespace pumice {

enum class StoragePolicy : uint8_t { Auto, Buffer, Texture };

/// In the order of BufferUsage in `schema/program.fbs`.
enum class Home : uint8_t { Scratch, Weights, State, Input, Output };

/// How a tensor's axes, in physical order, fold into the coordinates of an image.
struct Texture {
  /// The last `widthAxes` make x, the `heightAxes` before them y, and any others z.
  size_t widthAxes = 0;
  size_t heightAxes = 0;
  /// In texels, at the bounds. The depth of a 2-D image is 0.
  std::array<int64_t, 3> extent{};
};

/// A tensor in GPU memory.
struct Storage {
  Home home = Home::Scratch;
  DType element = DType::F32;
  /// The axes that are not always 1, outermost first. The last is packed: padded with zeros to a
  /// multiple of kLanes.
  std::vector<unsigned> order;
  std::optional<Texture> texture;
  /// Why it is a texture or a buffer.
  std::string reason;
  /// Set if it is state updated in place: the state whose memory it is.
  std::optional<ValueId> aliasOf;

  /// A position in FusedGraph::images for a texture, and otherwise in FusedGraph::buffers.
  size_t resource = 0;
  int64_t offset = 0;
  /// At the call, padding included.
  Expr bytes;
  /// The first and last waves that touch it.
  size_t firstWave = 0;
  size_t lastWave = 0;
};

/// The sizes of the axes of `storage.order`, with the packed one counted in vectors. Never empty.
Shape vectorShape(const Storage &storage, const Shape &shape);

/// Where an element is stored: its vector's index in `vectorShape`, and its lane.
struct Location {
  Index vector;
  Expr lane;
};
Location locate(const Storage &storage, const Index &at);

struct Buffer {
  Home home = Home::Scratch;
  /// In bytes. If it is not constant, the buffer is sized at the call and grows.
  Expr size;
  std::vector<ValueId> tensors;
};

struct Image {
  DType element = DType::F32;
  std::array<int64_t, 3> extent{};
  /// Those that take turns in it.
  std::vector<ValueId> tensors;

  int64_t bytes() const;
};

/// A tensor that a kernel touches.
struct Operand {
  ValueId tensor;
  bool reads = false;
  bool writes = false;
  /// A position in Launch::bindings. Buffer operands may share one.
  size_t binding = 0;
  /// The tensor does not start where its binding does, so a push constant gives the difference.
  bool displaced = false;
};

/// A half-open range.
struct Span {
  Expr begin;
  Expr end;
};

struct Binding {
  bool isImage = false;
  bool writes = false;
  size_t resource = 0;
  /// Bytes of the buffer. Without an end, the binding takes all that there is.
  Expr begin;
  std::optional<Expr> end;
};

/// One dispatch of a kernel. There are several if a tensor is larger than a binding can be.
struct Launch {
  /// The positions of the kernel's `batch`, `rows` and `columns` that it covers.
  std::array<Span, 3> positions;
  /// For each operand, the bytes of the tensor that it may touch.
  std::vector<Span> windows;
  std::vector<Binding> bindings;
  bool barrierBefore = false;
};

struct PlacedKernel {
  Kernel kernel;
  /// What a product runs instead while it `hasFewRows`, if that does the work of other kernels too.
  std::optional<Kernel> fewRows;
  /// The condition under which other kernels do the work of this one.
  Expr skipped;
  /// A better guess than its sizes give, for one that runs only at some of them.
  std::optional<int64_t> typicalRows;
  std::vector<Operand> operands;
  std::vector<Launch> launches;
  /// What the call fails with if a half overflows here. Empty if none can.
  std::string overflowMessage;
  /// Kernels of one wave do not depend on each other. Waves count up through the program.
  size_t wave = 0;

  /// Those of `kernel` and of `fewRows`.
  std::vector<Scalar> scalars() const;
  /// Whether it only moves a tensor into another layout or kind of storage.
  bool isConversion() const;
};

struct Step {
  enum class Kind : uint8_t { Upload, Segment, Download, Host };
  Kind kind;
  /// The tensor to copy, or the value for the host to compute or read.
  ValueId value = 0;
  /// For a segment: positions in FusedGraph::kernels.
  std::vector<size_t> kernels;
};

/// Why `consumer` is not in the kernel that computes `producer`.
struct Unfused {
  ValueId consumer;
  ValueId producer;
  std::string reason;
};

struct FusedGraph {
  std::vector<Region> regions;
  std::vector<Step> steps;
  std::vector<PlacedKernel> kernels;
  std::map<ValueId, Storage> tensors;
  std::vector<Buffer> buffers;
  std::vector<Image> images;
  /// The word that a failed check sets, as an Output tensor. Absent if no kernel has a check.
  std::optional<ValueId> status;
  std::vector<Unfused> refusedFusions;
  /// With those that span kernels, and the nodes that turned out not to fit.
  Algorithms algorithms;
  /// As in Precisions.
  std::map<ValueId, std::string> keptInFp32;

  /// Scratch buffers and images at the bounds, or nothing if some are sized at the call.
  std::optional<int64_t> activationBytes() const;
};

struct FusionInputs {
  std::span<const SourceNode> nodes;
  const Target &target;
  StoragePolicy storage;
  Precisions precisions;
  /// For the algorithms that turn one kernel into several, or several into one.
  Chooser &chooser;
  /// Those chosen so far.
  Algorithms algorithms;
};

/// Runs after `prepareForFusion`. It appends the values that it needs, and guards for what kernels
/// can address. A value that no kernel for the target can compute, even in pieces, moves to the
/// CPU.
FusedGraph fuseGraph(Graph &graph, FusionInputs inputs);

/// The kernels, storage, memory and steps, as text for tests.
std::string toString(const FusedGraph &fused, const Graph &graph);

} // namespace pumice
