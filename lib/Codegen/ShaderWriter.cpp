#include "ShaderWriter.h"

#include "pumice/IR/Rewrite.h"
#include "pumice/Symbolic/Analysis.h"
#include "pumice/format/features.h"

#include <algorithm>

namespace pumice::codegen {
namespace {

constexpr std::array kGroupNames = {"BATCH", "ROWS", "COLUMNS"};
/// The unit of an operand's displacement: the widest word.
constexpr int64_t kDisplacementBytes = 16;

bool roundsToWhole(const PlacedKernel &placed) {
  bool found = false;
  forEachPart(placed.scalars(), [&](Scalar part) {
    found |= (part.op() >= ScalarOp::Floor && part.op() <= ScalarOp::Round) ||
             (part.op() == ScalarOp::Convert && isFloating(part.operand(0).type()));
  });
  return found;
}

std::vector<Expr> sizesOf(const Graph &graph, const PlacedKernel &placed) {
  const Kernel &kernel = placed.kernel;
  std::vector<Expr> sizes = {kernel.batch.count(), kernel.rows.count(), kernel.columns.count(),
                             kernel.inner.count()};
  for (const Operand &operand : placed.operands)
    sizes.push_back(product(graph[operand.tensor].shape));
  return sizes;
}

std::string imageFormat(DType element) {
  if (element == DType::F32 || element == DType::F16)
    return concat("rgba", byteSize(element) * 8, "f");
  return concat("rgba", byteSize(element) * 8, "ui");
}

template <class T> size_t positionIn(std::vector<T> &table, const T &entry) {
  size_t position = std::ranges::find(table, entry) - table.begin();
  if (position == table.size())
    table.push_back(entry);
  return position;
}

} // namespace

ShaderWriter::ShaderWriter(const Graph &graph, const FusedGraph &fused, const PlacedKernel &placed,
                           Schedule schedule, const CodeOptions &options, Code &code)
    : graph_(graph), fused_(fused), placed_(placed), schedule_(std::move(schedule)), code_(code),
      ranges_(sizesOf(graph, placed)), dividesExactly_(!options.halves || roundsToWhole(placed)),
      avoidsPrecise_(options.avoidsPrecise) {
  defineRanges();
  for (const Constant &constant : recipe().constants)
    define(constant.name, !constant.isFlag      ? size(constant.value)
                          : constant.value == 0 ? "false"
                                                : "true");
}

bool ShaderWriter::keepsInfinities() const { return needs(format::kSignedZeroInfNanPreserve); }

std::string ShaderWriter::uniform(Expr value, WordKind kind) {
  size_t position = positionIn(code_.uniforms, {value, kind});
  uniformWords_ = std::max(uniformWords_, position + 1);
  return concat("sizes[", position / 4, "].", std::string_view("xyzw").substr(position % 4, 1));
}

std::string ShaderWriter::size(Expr value) {
  std::optional<int64_t> constant = value.constant();
  if (!constant || *constant > INT32_MAX || *constant <= INT32_MIN)
    return uniform(value, WordKind::Int32);
  return *constant < 0 ? concat("(", *constant, ")") : toString(*constant);
}

std::string ShaderWriter::lowWord(Expr uniform) {
  if (fitsWord(uniform) && uniform != INT32_MIN)
    return size(uniform);
  std::optional<int64_t> constant = uniform.constant();
  return constant ? concat("int(", static_cast<uint32_t>(*constant), "u)")
                  : this->uniform(uniform, WordKind::Low32);
}

const Operand &ShaderWriter::operandOf(ValueId tensor) const {
  return *std::ranges::find(placed_.operands, tensor, &Operand::tensor);
}

std::string ShaderWriter::word(ValueId tensor, int64_t bytes, const std::string &position) {
  auto [array, start] = words(tensor, bytes);
  return concat(array, "[", start, position, "]");
}

std::pair<std::string, std::string> ShaderWriter::words(ValueId tensor, int64_t bytes) {
  const Operand &operand = operandOf(tensor);
  views_.emplace(operand.binding, bytes);
  std::string start = operand.displaced ? concat("start", &operand - placed_.operands.data(), " * ",
                                                 kDisplacementBytes / bytes, " + ")
                                        : "";
  return {concat("buffer", operand.binding, "x", bytes), start};
}

std::string ShaderWriter::image(ValueId tensor) const {
  return concat("image", operandOf(tensor).binding);
}

std::string ShaderWriter::signedWord(ValueId tensor, const std::string &position) {
  auto [array, start] = words(tensor, 4);
  signedViews_.insert(operandOf(tensor).binding);
  return concat(array, "i[", start, position, "]");
}

std::string ShaderWriter::settingStatus(const std::string &number) {
  std::string status = word(fused_.status.value_or(0), 4, "0");
  return concat("if (", status, " == 0u) ", status, " = uint(", number, ");");
}

std::string ShaderWriter::failure(const std::string &message) {
  return settingStatus(toString(positionIn(code_.failures, message) + 1));
}

std::string ShaderWriter::watchingForOverflow(const std::string &vector) {
  watchesOverflow_ = true;
  return concat("watched(", vector, ")");
}

void ShaderWriter::defineRanges() {
  std::array counts = {kernel().batch.count(), kernel().rows.count(), kernel().columns.count()};
  for (size_t group = 0; group < counts.size(); ++group) {
    std::string count = size(counts[group]);
    define(concat(kGroupNames[group], "_BEGIN"), isWindowed() ? concat("begin", group) : "0");
    define(concat(kGroupNames[group], "_END"),
           isWindowed() ? concat("min(end", group, ", ", count, ")") : count);
  }
}

void ShaderWriter::defineWorkgroup() {
  const Needs &needed = schedule_.needs;
  define("KEEPS_INFINITIES", keepsInfinities() ? 1 : 0);
  define("ROUNDS_HALVES", needs(format::kRoundingModeRte) ? 1 : 0);
  define("AVOIDS_PRECISE", avoidsPrecise_ ? 1 : 0);
  if (avoidsPrecise_)
    define("precise", "");
  if (needed.matrixShape) {
    define("FRAGMENT_M", needed.matrixShape->m);
    define("FRAGMENT_N", needed.matrixShape->n);
    define("FRAGMENT_K", needed.matrixShape->k);
  }
  define("THREADS", needed.invocations);
  define("SUBGROUP_SIZE", needed.subgroupSize);
  // With shuffles, invocations are numbered subgroup by subgroup.
  define("THREAD", needed.subgroupSize != 0
                       ? "int(gl_SubgroupID * SUBGROUP_SIZE + gl_SubgroupInvocationID)"
                       : "int(gl_LocalInvocationID.x)");
  bool isFolded =
      std::ranges::any_of(schedule_.grids, [](const auto &grid) { return grid[1] != 1; });
  std::string workgroup = isFolded ? "int((SLICED ? firstWorkgroup : 0u) + gl_WorkGroupID.y * "
                                     "gl_NumWorkGroups.x + gl_WorkGroupID.x)"
                                   : "int((SLICED ? firstWorkgroup : 0u) + gl_WorkGroupID.x)";
  // Lavapipe keeps one copy of each constant. If the first 0 is in a loop's condition, it takes the
  // level of a texel fetch after that loop to vary, and crashes. This puts a 0 before any loop.
  bool fetches = std::ranges::any_of(placed_.launches[0].bindings, &Binding::isImage);
  define("WORKGROUP", fetches ? concat("max(", workgroup, ", 0)") : workgroup);
}

std::string ShaderWriter::header() const {
  std::string text = "#version 450\n";
  auto require = [&](std::initializer_list<std::string_view> extensions) {
    for (std::string_view extension : extensions)
      text += concat("#extension ", extension, " : require\n");
  };
  require({"GL_EXT_control_flow_attributes", "GL_EXT_samplerless_texture_functions"});
  if (schedule_.needs.subgroupSize != 0)
    require({"GL_KHR_shader_subgroup_basic", "GL_KHR_shader_subgroup_shuffle"});
  if (needs(format::kCooperativeMatrix))
    require({"GL_KHR_cooperative_matrix", "GL_KHR_memory_scope_semantics"});
  if (needs(format::kShaderFloat16))
    require({"GL_EXT_shader_explicit_arithmetic_types_float16"});
  if (needs(format::kCooperativeMatrix2))
    require({"GL_NV_cooperative_matrix2"});
  if (needs(format::kIntegerDotProduct))
    require({"GL_EXT_integer_dot_product"});
  if (keepsInfinities() || needs(format::kRoundingModeRte))
    require({"GL_EXT_spirv_intrinsics"});
  if (needs(format::kRoundingModeRte))
    text +=
        "spirv_execution_mode(extensions = [\"SPV_KHR_float_controls\"], capabilities = [4467], "
        "4462, 16); // RoundingModeRTE\n";
  if (keepsInfinities()) {
    text +=
        "spirv_execution_mode(extensions = [\"SPV_KHR_float_controls\"], capabilities = [4466], "
        "4461, 32); // SignedZeroInfNanPreserve\n";
  }
  return text + concat("\nlayout(local_size_x = ", schedule_.needs.invocations, ") in;\n",
                       "layout(constant_id = 0) const bool SLICED = false;\n");
}

std::string ShaderWriter::bindingDeclaration(size_t binding) const {
  bool writes = placed_.launches[0].bindings[binding].writes;
  const Storage &storage =
      storageOf(std::ranges::find(placed_.operands, binding, &Operand::binding)->tensor);
  if (storage.texture) {
    std::string format = imageFormat(storage.element);
    std::string type = concat(format.ends_with("ui") ? "u" : "", writes ? "image" : "texture",
                              storage.texture->extent[2] == 0 ? "2D" : "3D");
    return concat("layout(binding = ", binding, writes ? ", " + format + ") writeonly" : ")",
                  " uniform ", type, " image", binding, ";\n");
  }
  std::string text;
  for (auto [used, bytes] : views_)
    if (used == binding)
      text +=
          concat("layout(binding = ", binding, ") ",
                 !writes                                                               ? "readonly "
                 : kernel().kind == KernelKind::Recurrence && schedule_.rounds.empty() ? "coherent "
                                                                                       : "",
                 "buffer Buffer", binding, "x", bytes, " { ",
                 bytes == 4 ? "uint" : concat("uvec", bytes / 4), " buffer", binding, "x", bytes,
                 "[]; };\n");
  if (signedViews_.contains(binding))
    text += concat("layout(binding = ", binding, ") buffer Buffer", binding, "x4i { int buffer",
                   binding, "x4i[]; };\n");
  return text;
}

/// Also gives the variant the values of the push constants that it declares.
std::string ShaderWriter::declarations(Variant &variant) {
  std::string text, pushed;
  size_t bindings = placed_.launches[0].bindings.size();
  for (size_t binding = 0; binding < bindings; ++binding)
    text += bindingDeclaration(binding);
  if (uniformWords_ > 0)
    text += concat("layout(binding = ", bindings, ") uniform Sizes { ivec4 sizes[",
                   (uniformWords_ + 3) / 4, "]; };\n");

  variant.pushConstants.resize(placed_.launches.size());
  auto push = [&](const std::string &name, const std::function<Expr(const Launch &)> &valueIn) {
    pushed += concat(" int ", name, ";");
    for (size_t launch = 0; launch < placed_.launches.size(); ++launch)
      variant.pushConstants[launch].push_back(valueIn(placed_.launches[launch]));
  };
  for (size_t position = 0; position < placed_.operands.size(); ++position) {
    const Operand &operand = placed_.operands[position];
    if (operand.displaced)
      push(concat("start", position), [&](const Launch &launch) {
        return floorDiv(storageOf(operand.tensor).offset - launch.bindings[operand.binding].begin,
                        kDisplacementBytes);
      });
  }
  for (size_t group = 0; group < kGroupNames.size() && isWindowed(); ++group) {
    push(concat("begin", group),
         [&](const Launch &launch) { return launch.positions[group].begin; });
    push(concat("end", group), [&](const Launch &launch) {
      return upperBound(launch.positions[group].end).value_or(INT32_MAX);
    });
  }
  // Pushed, so that equal layers share a pipeline.
  if (watchesOverflow_)
    push("overflowMessage",
         [&](const Launch &) { return positionIn(code_.failures, placed_.overflowMessage) + 1; });
  pushed += schedule_.rounds.empty() ? "" : " int dispatchRound;";
  return concat(text, "layout(push_constant) uniform Launch {", pushed,
                " uint firstWorkgroup; };\n");
}

Variant ShaderWriter::finish() {
  // The host refuses a call for which such a word does not fit, though no shader reads this one.
  if (ranges_.guarded() != 0)
    positionIn(code_.uniforms, {ranges_.guarded(), WordKind::Int32});
  defineWorkgroup();
  for (const std::string &name : recipe().templates)
    add(glslFile(name));
  if (watchesOverflow_) {
    define("main", "compute");
    define("FAIL_CALL", settingStatus("overflowMessage"));
    add(glslFile("overflow.glsl"));
  }

  Variant variant;
  std::string resources = declarations(variant);
  std::string glsl = concat(header(), resources, "\n", definitions_,
                            libraryFunctionsFor(definitions_ + body_), body_);
  variant.shader = std::ranges::find(code_.shaders, glsl, &Shader::glsl) - code_.shaders.begin();
  if (variant.shader == code_.shaders.size())
    code_.shaders.push_back({std::move(glsl), {}, uniformWords_ > 0, schedule_.needs});
  variant.schedule = std::move(schedule_);
  return variant;
}

} // namespace pumice::codegen
