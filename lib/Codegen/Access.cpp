// The load/store layer: the only code that knows buffers from textures, or how elements are packed.
// A load that is not proved to be in bounds is tested, and gives zero outside.
#include "Block.h"

#include "pumice/Symbolic/Analysis.h"

#include <algorithm>

namespace pumice::codegen {
namespace {

constexpr std::string_view kComponents = "xyzw";

/// Whether a vector of such elements is held as a vec4. The others are raw bits in a uvec4.
bool isHeldAsFloats(DType element) { return element == DType::F32 || element == DType::F16; }

std::string wordType(int64_t bytes) { return bytes == 4 ? "uint" : concat("uvec", bytes / 4); }

std::string fromBits(DType element, const std::string &bits) {
  switch (element) {
  case DType::Bool:
    return concat(bits, " != 0u");
  case DType::I8:
  case DType::I16:
    return concat("bitfieldExtract(int(", bits, "), 0, ", byteSize(element) * 8, ")");
  case DType::I64:
    return bits;
  case DType::F16:
    return concat("unpackHalf2x16(", bits, ").x");
  case DType::BF16:
    return concat("uintBitsToFloat(", bits, " << 16)");
  case DType::F32:
    return concat("uintBitsToFloat(", bits, ")");
  default:
    return concat("int(", bits, ")");
  }
}

std::string toBits(DType element, const std::string &value) {
  switch (element) {
  case DType::I8:
  case DType::I16:
    return concat("uint(", value, " & ", (1 << byteSize(element) * 8) - 1, ")");
  case DType::I64:
    return value;
  case DType::F16:
    return concat("packHalf2x16(vec2(", value, ", 0.0))");
  case DType::BF16:
    return concat("(floatBitsToUint(", value, ") >> 16)");
  case DType::F32:
    return concat("floatBitsToUint(", value, ")");
  default:
    return concat("uint(", value, ")");
  }
}

/// The functions between a vector's lanes and its words in a buffer.
std::pair<std::string, std::string> packingOf(DType element) {
  if (element == DType::F32)
    return {"floatBitsToUint", "uintBitsToFloat"};
  if (element == DType::F16)
    return {"packHalves", "unpackHalves"};
  if (byteSize(element) == 4)
    return {"uvec4", "uvec4"};
  if (byteSize(element) == 2)
    return {"packShorts", "unpackShorts"};
  return {"packBytes", "unpackBytes"};
}

} // namespace

Expr Block::addressOf(ValueId tensor, const Index &vector) const {
  return linearize(vector, vectorShape(writer_.storageOf(tensor), writer_.graph()[tensor].shape));
}

Expr Block::elementPosition(ValueId tensor, const Index &at) const {
  Location location = locate(writer_.storageOf(tensor), at);
  Expr position = recombine(addressOf(tensor, location.vector) * kLanes + location.lane);
  // GLSL refuses a negative constant even under a mask that never holds.
  return position.constant() ? max(position, 0) : position;
}

std::string Block::coordinates(ValueId tensor, const Index &vector) {
  const Storage &storage = writer_.storageOf(tensor);
  Texture texture = storage.texture.value_or(Texture());
  Shape shape = vectorShape(storage, writer_.graph()[tensor].shape);
  std::vector<std::string> parts;
  size_t end = shape.size();
  auto take = [&](size_t axes) {
    end -= axes;
    parts.push_back(index(
        linearize(std::span(vector).subspan(end, axes), std::span(shape).subspan(end, axes))));
  };
  take(texture.widthAxes);
  take(texture.heightAxes);
  if (texture.extent[2] != 0)
    take(end);
  return concat("ivec", parts.size(), "(", join(parts), ")");
}

Expr Block::boundsOf(Scalar load, const Location &location) {
  const Shape &shape = writer_.graph()[load->tensor].shape;
  Shape sizes = vectorShape(writer_.storageOf(load->tensor), shape);
  Expr inside = 1;
  // The packed axis is tested by vectors: past its end within a vector lie zeros.
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    inside = both(inside, isWithin(location.vector[axis], sizes[axis]));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Expr position = load->index[axis];
    if (shape[axis] == 1 && load->zeroOutside)
      inside = both(inside, isEqual(position, 0));
    if (shape[axis] == 1 && position->hasIndirect)
      index(position); // For its checks.
  }
  return inside;
}

/// The words of one vector. Where its neighbours are likely wanted too, they are loaded with it.
std::string Block::loadWords(ValueId tensor, Expr address, Expr inside) {
  int64_t bytes = kLanes * byteSize(writer_.storageOf(tensor).element);
  std::string swizzle;
  if (std::optional<int64_t> part = mod(address, 16 / bytes).constant(); part && bytes < 16) {
    swizzle = concat(".", kComponents.substr(*part * bytes / 4, bytes / 4));
    address = floorDiv(address, 16 / bytes);
    bytes = 16;
  }
  std::string words = writer_.word(tensor, bytes, index(address));
  if (!provably(inside))
    words = concat(condition(inside), " ? ", words, " : ", wordType(bytes), "(0)");
  return let(wordType(bytes), words) + swizzle;
}

std::string Block::load(Scalar load) {
  const Storage &storage = writer_.storageOf(load->tensor);
  DType element = storage.element;
  Location location = locate(storage, load->index);
  Expr inside = boundsOf(load, location);
  if (inside == 0)
    return value(Scalar::integer(0, load.type()));
  auto guarded = [&](const std::string &type, const std::string &text) {
    return let(type, provably(inside) ? text
                                      : concat(condition(inside), " ? ", text, " : ", type, "(0)"));
  };

  std::optional<int64_t> lane = location.lane.constant();
  if (!storage.texture && (element == DType::I64 || (!lane && byteSize(element) == 4))) {
    Expr position = elementPosition(load->tensor, load->index);
    std::string bits = guarded(wordType(byteSize(element)),
                               writer_.word(load->tensor, byteSize(element), index(position)));
    return let(glslType(load.type()), fromBits(element, bits));
  }

  std::string type = isHeldAsFloats(element) ? "vec4" : "uvec4", vector;
  // NVIDIA's driver 580 can read zeros at a coordinate such as `7 - x`. The idle `max` keeps it
  // from taking the sum apart.
  if (storage.texture)
    vector = guarded(type, concat("texelFetch(", writer_.image(load->tensor), ", max(",
                                  coordinates(load->tensor, location.vector), ", 0), 0)"));
  else
    vector =
        let(type,
            concat(packingOf(element).second, "(",
                   loadWords(load->tensor, addressOf(load->tensor, location.vector), inside), ")"));
  std::string picked = concat(vector, ".", kComponents.substr(lane.value_or(0), 1));
  if (!lane) {
    // Not an indexed component, which some drivers send through memory or get wrong.
    std::string which = index(location.lane);
    bool floats = isHeldAsFloats(element);
    std::string pair = let(floats ? "vec2" : "uvec2",
                           concat("mix(", vector, ".xy, ", vector, ".zw, bvec2(", which, " > 1))"));
    picked = let(floats ? "float" : "uint",
                 concat("mix(", pair, ".x, ", pair, ".y, (", which, " & 1) != 0)"));
  }
  return isHeldAsFloats(element) ? picked : let(glslType(load.type()), fromBits(element, picked));
}

std::optional<std::string> Block::wholeVector(std::span<const Scalar> loads,
                                              std::initializer_list<DType> elements, Expr wanted) {
  Scalar first = loads[0];
  if (first.op() != ScalarOp::Load)
    return std::nullopt;
  const Storage &storage = writer_.storageOf(first->tensor);
  if (storage.texture || std::ranges::count(elements, storage.element) == 0)
    return std::nullopt;
  Location location = locate(storage, first->index);
  for (size_t lane = 0; lane < loads.size(); ++lane) {
    if (loads[lane].op() != ScalarOp::Load || loads[lane]->tensor != first->tensor)
      return std::nullopt;
    Location own = locate(storage, loads[lane]->index);
    if (own.vector != location.vector || own.lane != lane ||
        boundsOf(loads[lane], own) != boundsOf(first, location))
      return std::nullopt;
  }
  return loadWords(first->tensor, addressOf(first->tensor, location.vector),
                   both(wanted, boundsOf(first, location)));
}

std::string Block::bytes(std::span<const Scalar> lanes) {
  // What all four lanes do alike is done to the word.
  auto allAre = [&](ScalarOp op, std::optional<size_t> shared) {
    return std::ranges::all_of(lanes, [&](Scalar lane) {
      return lane.op() == op && (!shared || lane.operand(*shared) == lanes[0].operand(*shared));
    });
  };
  auto operand = [&](size_t position) {
    std::vector<Scalar> parts;
    for (Scalar lane : lanes)
      parts.push_back(lane.operand(position));
    return bytes(parts);
  };
  if (allAre(ScalarOp::Narrow, std::nullopt))
    return operand(0);
  if (allAre(ScalarOp::Sub, 1) && lanes[0].operand(1).constant() == 128)
    return let("uint", concat(operand(0), " ^ 0x80808080u"));
  if (allAre(ScalarOp::Select, 0)) {
    std::string test = value(lanes[0].operand(0)), ifTrue = operand(1), ifFalse = operand(2);
    return let("uint", concat(test, " ? ", ifTrue, " : ", ifFalse));
  }
  if (std::optional<std::string> word = wholeVector(lanes, {DType::I8, DType::U8}, 1))
    return *word;
  std::vector<std::string> values;
  for (Scalar lane : lanes)
    values.push_back(value(lane));
  return let("uint", concat("packBytes(uvec4(", join(values), "))"));
}

std::string Block::narrowed(const std::string &vector, bool mayOverflow) {
  return mayOverflow ? writer_.watchingForOverflow(vector) : vector;
}

std::string Block::halves(std::span<const Scalar> lanes, bool mayOverflow) {
  // See through masks that all four lanes share.
  std::vector<Scalar> loads(lanes.begin(), lanes.end());
  Expr wanted = 1;
  while (std::ranges::all_of(loads, [&](Scalar lane) {
    return lane.op() == ScalarOp::Select && lane.operand(0).op() == ScalarOp::Symbolic &&
           lane.operand(0) == loads[0].operand(0) && lane.operand(2).constant() == 0;
  })) {
    wanted = both(wanted, loads[0].operand(0)->index[0]);
    std::ranges::transform(loads, loads.begin(), [](Scalar lane) { return lane.operand(1); });
  }

  if (std::optional<std::string> words = wholeVector(loads, {DType::F16}, wanted))
    return *words;
  std::vector<std::string> values;
  for (Scalar lane : lanes)
    values.push_back(value(lane));
  bool areHalves = std::ranges::all_of(loads, [&](Scalar lane) {
    return (lane.op() == ScalarOp::Load ? writer_.storageOf(lane->tensor).element : lane->stored) ==
           DType::F16;
  });
  return let("uvec2", concat(areHalves ? "packHalves(" : "narrowToHalves(",
                             narrowed(concat("vec4(", join(values), ")"), mayOverflow), ")"));
}

void Block::store(ValueId tensor, const Index &at, std::span<const Scalar> lanes,
                  std::span<const Expr> valid, bool mayOverflow) {
  const Storage &storage = writer_.storageOf(tensor);
  DType element = storage.element;
  std::vector<std::string> parts;
  for (size_t lane = 0; lane < kLanes; ++lane) {
    Scalar zero = Scalar::integer(0, lanes[0].type());
    std::string part =
        value(lane < lanes.size() ? select(holds(valid[lane]), lanes[lane], zero) : zero);
    parts.push_back(isHeldAsFloats(element) ? part : toBits(element, part));
  }

  Index vector = locate(storage, at).vector;
  if (element == DType::I64) {
    for (size_t half = 0; half < 2; ++half)
      line(concat(writer_.word(tensor, 16, index(addressOf(tensor, vector) * 2 + half)),
                  " = uvec4(", parts[2 * half], ", ", parts[2 * half + 1], ");"));
    return;
  }
  std::string whole = concat(isHeldAsFloats(element) ? "vec4(" : "uvec4(", join(parts), ")");
  bool narrows = element != writer_.graph()[tensor].dtype;
  whole = narrowed(whole, mayOverflow);
  if (storage.texture)
    line(concat("imageStore(", writer_.image(tensor), ", ", coordinates(tensor, vector), ", ",
                narrows ? concat("nearestHalves(", whole, ")") : whole, ");"));
  else
    line(concat(writer_.word(tensor, kLanes * byteSize(element), index(addressOf(tensor, vector))),
                " = ", narrows ? "narrowToHalves" : packingOf(element).first, "(", whole, ");"));
}

std::string Block::readElement(ValueId tensor, const Index &at) {
  const Storage &storage = writer_.storageOf(tensor);
  Expr position = elementPosition(tensor, at);
  int64_t bytes = byteSize(storage.element);
  std::string bits =
      bytes >= 4 ? writer_.word(tensor, bytes, index(position))
                 : concat("bitfieldExtract(atomicOr(",
                          writer_.word(tensor, 4, index(floorDiv(position, 4 / bytes))), ", 0u), ",
                          index(mod(position, 4 / bytes) * bytes * 8), ", ", bytes * 8, ")");
  return let(glslType(computeType(storage.element)), fromBits(storage.element, bits));
}

void Block::writeElement(ValueId tensor, const Index &at, Scalar element, bool mayOverflow) {
  const Storage &storage = writer_.storageOf(tensor);
  std::string after = value(element);
  if (storage.element != writer_.graph()[tensor].dtype)
    after = let("float", concat("nearestHalves(",
                                narrowed(concat("vec4(", after, ")"), mayOverflow), ").x"));
  Expr position = elementPosition(tensor, at);
  int64_t bytes = byteSize(storage.element);
  if (bytes >= 4) {
    line(concat(writer_.word(tensor, bytes, index(position)), " = ", toBits(storage.element, after),
                ";"));
    return;
  }
  std::string word = writer_.word(tensor, 4, index(floorDiv(position, 4 / bytes)));
  std::string shift = index(mod(position, 4 / bytes) * bytes * 8);
  line(concat("atomicAnd(", word, ", ~(", (1 << bytes * 8) - 1, "u << ", shift, "));"));
  line(concat("atomicOr(", word, ", ", toBits(storage.element, after), " << ", shift, ");"));
}

void Block::combineAtomically(ValueId tensor, const Index &at, Combine combine, Scalar update) {
  Expr position = elementPosition(tensor, at);
  std::string term = value(update);
  if (update.type() == DType::I32) {
    line(concat(combine == Combine::Sum   ? "atomicAdd("
                : combine == Combine::Max ? "atomicMax("
                                          : "atomicMin(",
                writer_.signedWord(tensor, index(position)), ", ", term, ");"));
    return;
  }
  // Each addition passes on its own carry, so the two words are right once all are done.
  std::string low = writer_.word(tensor, 4, index(position * 2)),
              high = writer_.word(tensor, 4, index(position * 2 + 1));
  std::string before = let("uint", concat("atomicAdd(", low, ", ", term, ".x)"));
  std::string carried =
      let("uint", concat(term, ".y + uint(", before, " + ", term, ".x < ", before, ")"));
  line(concat("if (", carried, " != 0u) atomicAdd(", high, ", ", carried, ");"));
}

} // namespace pumice::codegen
