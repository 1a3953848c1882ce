// The values that a translation takes and gives, and the arguments of ATen calls.
#pragma once

#include "File/Document.h"
#include "pumice/Import/Model.h"

namespace pumice::onnx {

class Writer;
struct ValueData;

/// A tensor, or a sequence of them. It is a handle, and lives as long as its Writer.
class Value {
public:
  explicit Value(ValueData &data) : data_(&data) {}

  ValueData *operator->() const { return data_; }
  Writer &writer() const;
  DType dtype() const;
  const Shape &shape() const;
  size_t rank() const { return shape().size(); }
  /// `axis` may count from the end.
  Expr size(int64_t axis) const;
  Expr numel() const { return product(shape()); }
  /// `axis`, counted from the front.
  int64_t wrap(int64_t axis) const;
  /// Its one element, if the host knows that without reading a tensor.
  std::optional<Expr> only() const;

  bool operator==(const Value &) const = default;

private:
  ValueData *data_;
};
using Values = std::vector<Value>;
using MaybeValue = std::optional<Value>;

/// An argument of an ATen call. One that holds nothing takes the schema's default, or is None.
struct Arg {
  Arg() = default;
  Arg(const Value &value) : tensor(value) {}
  Arg(const MaybeValue &value) : tensor(value) {}
  Arg(Expr value) : number({value, value.isReal() ? PortKind::Real : PortKind::Integer}) {}
  Arg(int value) : Arg(Expr(value)) {}
  Arg(int64_t value) : Arg(Expr(value)) {}
  Arg(size_t value) : Arg(Expr(value)) {}
  Arg(double value) : Arg(Expr::real(value)) {}
  Arg(bool value) : number({value, PortKind::Boolean}) {}
  Arg(const std::string &value) : text(value) {}
  Arg(const char *value) : text(value) {}
  Arg(DType value) : dtype(value) {}
  template <class T>
  Arg(const std::vector<T> &list) : items(list.begin(), list.end()), isList(true) {}

  bool isNone() const { return !tensor && !number && !text && !dtype && !isList; }
  /// The value of a number, or of a tensor's only element, if it is the same at every call.
  std::optional<double> constant() const;

  MaybeValue tensor;
  std::optional<ModelNumber> number;
  std::optional<std::string> text;
  std::optional<DType> dtype;
  std::vector<Arg> items;
  bool isList = false;
};
using Args = std::vector<Arg>;

struct ValueData {
  Writer *writer = nullptr;
  DType dtype = DType::F32;
  Shape shape;
  /// A constant gets one only when a node first takes it.
  std::optional<ValueRef> ref;
  /// For a weight.
  std::string name;
  std::optional<StoredTensor> stored;
  /// For a sequence.
  std::optional<Values> items;
  /// For an optional that holds nothing.
  bool isAbsent = false;

  /// The elements of a small tensor that follow from sizes and constants. A float that is a whole
  /// number is an integer here. Any other that varies is not yet rounded to the dtype.
  std::optional<std::vector<Expr>> elements;
  /// For integers that the file packs: how many bits they have.
  int packedBits = 0;

  /// The ATen call that made it, so that a pattern can be recognised.
  std::string op;
  Args arguments;
  /// How many nodes of the file read it.
  size_t readers = 0;
  /// For a product of quantized operands: the same in floats, given the scale of each.
  std::function<MaybeValue(const Value &, const Value &)> withScales;
};

inline Writer &Value::writer() const { return *data_->writer; }

} // namespace pumice::onnx
