// Scopes, and places in a kernel's iteration space.
#include "Block.h"

#include "pumice/IR/Edit.h"
#include "pumice/IR/Rewrite.h"

namespace pumice::codegen {

Expr Block::variable(const std::string &name, Expr extent) {
  variables_.push_back(name);
  return Expr::variable(variables_.size() - 1, extent);
}

void Block::line(const std::string &statement) {
  text_ += concat(std::string(2 * scopes_.size(), ' '), statement, "\n");
}

void Block::open(const std::string &head) {
  line(head + " {");
  scopes_.emplace_back();
}

void Block::close() {
  scopes_.pop_back();
  line("}");
}

void Block::finish(const std::string &signature) {
  writer_.add(concat(signature, " {\n", text_, "}\n"));
}

std::string Block::let(const std::string &type, const std::string &text) {
  return once(&Scope::texts, concat(type, " ", text), [&] {
    std::string name = concat("t", temporaries_++);
    line(concat(type, " ", name, " = ", text, ";"));
    return name;
  });
}

Point Point::moved(const LoopGroup &group, Expr position) const {
  Point point = *this;
  point.valid = both(valid, group.place(position, point.values));
  return point;
}

Scalar Point::evaluate(Scalar body) const { return checkedOnlyIf(substitute(body, values), valid); }

void storeVector(Block &block, const Store &store, std::span<const Point> points, int64_t lanes,
                 std::span<const int64_t> partialLanes) {
  std::vector<Scalar> elements;
  std::vector<Expr> valid;
  for (size_t lane = 0; lane < points.size(); ++lane) {
    elements.push_back(
        points[lane].evaluate(renumberPartials(store.value, lanes, partialLanes[lane])));
    valid.push_back(points[lane].valid);
  }
  block.store(store.tensor, Rewriter::substituting(points[0].values)(store.at), elements, valid,
              store.mayOverflow);
}

void addCombineFunction(ShaderWriter &writer, const std::string &name, Combine combine,
                        DType type) {
  Block block(writer);
  block.bindPartial(0, "a");
  block.bindPartial(1, "b");
  Scalar result = combined(combine, Scalar::partial(0, type), Scalar::partial(1, type));
  block.line(concat("return ", block.value(result), ";"));
  // glslang passes a const parameter by value, and any other through a new variable at each call.
  std::string parameter = concat("const ", glslType(type));
  block.finish(concat(glslType(type), " ", name, "(", parameter, " a, ", parameter, " b)"));
}

} // namespace pumice::codegen
