// An ONNX file is refused, or is read and lowered. Protobuf parses the bytes, so the mutator
// changes fields, and what Pumice itself makes of them is what gets tested.
#include "Dice.h"
#include "Refusal.h"

#include "pumice/Onnx/Onnx.h"
#include "pumice/Ops/Lower.h"

#include <onnx/defs/schema.h>
#include <onnx/onnx_pb.h>

#include <cstring>

namespace {

using namespace pumice;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
namespace proto = ::onnx;

/// A field's value, or one of them if it has several.
struct Slot {
  Message *owner;
  const FieldDescriptor *field;
  int index = -1;

  const google::protobuf::Reflection &access() const { return *owner->GetReflection(); }
  Message *message() const {
    return index < 0 ? access().MutableMessage(owner, field)
                     : access().MutableRepeatedMessage(owner, field, index);
  }
  std::string text() const {
    return index < 0 ? access().GetString(*owner, field)
                     : access().GetRepeatedString(*owner, field, index);
  }
};

#define SET(Type, value)                                                                           \
  (slot.index < 0 ? slot.access().Set##Type(slot.owner, slot.field, value)                         \
                  : slot.access().SetRepeated##Type(slot.owner, slot.field, slot.index, value))

void findSlots(Message &owner, std::vector<Slot> &slots) {
  constexpr int kMostOfOneField = 24;
  std::vector<const FieldDescriptor *> fields;
  owner.GetReflection()->ListFields(owner, &fields);
  for (const FieldDescriptor *field : fields) {
    int count = field->is_repeated() ? owner.GetReflection()->FieldSize(owner, field) : 1;
    for (int index = 0; index < std::min(count, kMostOfOneField); ++index) {
      Slot slot = slots.emplace_back(Slot{&owner, field, field->is_repeated() ? index : -1});
      if (field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE)
        findSlots(*slot.message(), slots);
    }
  }
}

class Mutator {
public:
  Mutator(std::string_view bytes, unsigned seed) : dice_(seed) {
    if (model_.ParseFromString(bytes))
      findSlots(model_, slots_);
  }

  std::string mutated() {
    if (slots_.empty())
      return "";
    const Slot &slot = choose();
    if (slot.field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE)
      changeMessage(slot);
    else if (slot.index >= 0 && dice_.oneIn(3))
      resize(slot);
    else
      changeValue(slot);
    return model_.SerializeAsString();
  }

  /// With a node, an attribute, a weight or a type from another model.
  std::string crossedWith(Mutator &other) {
    for (int tries = 0; tries < 100 && !slots_.empty() && !other.slots_.empty(); ++tries) {
      const Slot &slot = dice_.pick(slots_), &theirs = dice_.pick(other.slots_);
      if (slot.field != theirs.field || slot.field->cpp_type() != FieldDescriptor::CPPTYPE_MESSAGE)
        continue;
      bool adds = slot.index >= 0 && dice_.oneIn(2);
      (adds ? slot.access().AddMessage(slot.owner, slot.field) : slot.message())
          ->CopyFrom(*theirs.message());
      break;
    }
    return model_.SerializeAsString();
  }

private:
  /// Most changes to a name leave it undefined, and get no further.
  const Slot &choose() {
    for (;;) {
      const Slot &slot = dice_.pick(slots_);
      std::string_view name = slot.field->name();
      if ((name != "name" && name != "output" && !name.starts_with("producer")) || dice_.oneIn(8))
        return slot;
    }
  }

  void resize(const Slot &slot) {
    if (dice_.oneIn(2)) {
      int last = slot.access().FieldSize(*slot.owner, slot.field) - 1;
      slot.access().SwapElements(slot.owner, slot.field, slot.index, last);
      slot.access().RemoveLast(slot.owner, slot.field);
    } else if (slot.field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE) {
      slot.access().AddMessage(slot.owner, slot.field)->CopyFrom(*slot.message());
    } else if (slot.field->cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
      slot.access().AddString(slot.owner, slot.field, slot.text());
    } else if (slot.field->cpp_type() == FieldDescriptor::CPPTYPE_INT64) {
      slot.access().AddInt64(slot.owner, slot.field, dice_.integer());
    } else if (slot.field->cpp_type() == FieldDescriptor::CPPTYPE_FLOAT) {
      slot.access().AddFloat(slot.owner, slot.field, static_cast<float>(dice_.real()));
    }
  }

  void changeMessage(const Slot &slot) {
    using Dimension = proto::TensorShapeProto::Dimension;
    if (auto *node = dynamic_cast<proto::NodeProto *>(slot.message()); node && !dice_.oneIn(8))
      addAttribute(*node);
    else if (auto *size = dynamic_cast<Dimension *>(slot.message()); size && dice_.oneIn(2))
      size->set_dim_param(dice_.oneIn(2) ? "n" : "m");
    else if (slot.index >= 0)
      resize(slot);
    else if (dice_.oneIn(4))
      slot.access().ClearField(slot.owner, slot.field);
  }

  /// One that the standard gives the operator, and the seeds may never use.
  void addAttribute(proto::NodeProto &node) {
    const proto::OpSchema *schema = proto::OpSchemaRegistry::Schema(node.op_type());
    if (schema == nullptr || schema->attributes().empty())
      return;
    const auto &[name, known] = *std::next(
        schema->attributes().begin(), std::ptrdiff_t(dice_.below(schema->attributes().size())));
    proto::AttributeProto &attribute = *node.add_attribute() = known.default_value;
    attribute.set_name(name);
    attribute.set_type(known.type);
    if (known.type == proto::AttributeProto::INT)
      attribute.set_i(dice_.integer());
    if (known.type == proto::AttributeProto::INTS)
      for (size_t count = 1 + dice_.below(4); count > 0; --count)
        attribute.add_ints(dice_.integer());
  }

  void changeValue(const Slot &slot) {
    bool isCode = slot.field->name().ends_with("type") || slot.field->name() == "version";
    int64_t integer = isCode ? static_cast<int64_t>(dice_.below(28)) : dice_.integer();
    switch (slot.field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return SET(Int32, static_cast<int32_t>(integer));
    case FieldDescriptor::CPPTYPE_INT64:
      return SET(Int64, integer);
    case FieldDescriptor::CPPTYPE_ENUM:
      return SET(EnumValue, static_cast<int>(integer));
    case FieldDescriptor::CPPTYPE_FLOAT:
      return SET(Float, static_cast<float>(dice_.real()));
    case FieldDescriptor::CPPTYPE_STRING:
      return SET(String, changedText(slot));
    default:
      return;
    }
  }

  std::string changedText(const Slot &slot) {
    static const std::vector<proto::OpSchema> schemas = proto::OpSchemaRegistry::get_all_schemas();
    std::string text = slot.text();
    if (slot.field->name() == "op_type" && !dice_.oneIn(8))
      return dice_.pick(schemas).Name();
    if (int64_t number = dice_.integer();
        slot.field->name() == "raw_data" && text.size() >= sizeof number) {
      std::memcpy(&text[dice_.below(text.size() / sizeof number) * sizeof number], &number,
                  sizeof number);
      return text;
    }
    for (int tries = dice_.oneIn(3) ? 0 : 20; tries > 0; --tries)
      if (const Slot &other = dice_.pick(slots_); other.field == slot.field)
        return other.text();
    return dice_.oneIn(4) ? "" : test::mutatedText(text);
  }

  proto::ModelProto model_;
  std::vector<Slot> slots_;
  test::Dice dice_;
};

} // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t maxSize,
                                          unsigned seed) {
  if (seed % 32 == 0)
    return LLVMFuzzerMutate(data, size, maxSize);
  return test::replaceInput(Mutator(test::asText(data, size), seed).mutated(), data, size, maxSize);
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other,
                                            size_t otherSize, uint8_t *result, size_t maxSize,
                                            unsigned seed) {
  Mutator giver(test::asText(other, otherSize), seed);
  return test::replaceInput(Mutator(test::asText(data, size), seed).crossedWith(giver), result, 0,
                            maxSize);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  std::string_view bytes = test::asText(data, size);
  // `run.py` writes the seeds' external weights into the working folder.
  test::unlessRefused(
      bytes, [&] { return lowerToPrimitives(pumice::onnx::importBytes(bytes, "input.onnx")); });
  return 0;
}
