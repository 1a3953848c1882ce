// What the files that see protobuf share.
#pragma once

#include "File/Document.h"
#include "pumice/Support/Error.h"

#include <onnx/defs/schema.h>
#include <onnx/onnx_pb.h>

namespace pumice::onnx {

inline constexpr std::string_view kIsDamaged = "; the file is damaged, so fetch or export it again";

/// The default domain has two names.
inline std::string domainNamed(const std::string &name) { return name == "ai.onnx" ? "" : name; }

/// Null if the standard lacks the operator at that opset.
inline const proto::OpSchema *schemaOf(const NodeDef &node) {
  return proto::OpSchemaRegistry::Instance()->GetSchema(
      node.message->op_type(), static_cast<int>(node.opset), domainNamed(node.message->domain()));
}

inline std::string functionKey(const std::string &domain, const std::string &name,
                               const std::string &overload) {
  return concat(domainNamed(domain), "::", name, "::", overload);
}

/// Refuses an opset that is newer than libonnx, since an operator may have changed its meaning.
void addOpsets(std::map<std::string, int64_t> &opsets,
               const google::protobuf::RepeatedPtrField<proto::OperatorSetIdProto> &imports);

int codeOf(DType dtype);

} // namespace pumice::onnx
