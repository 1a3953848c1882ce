#pragma once

#include "Archive/GraphReader.h"
#include "Archive/Package.h"
#include "Archive/SavedObject.h"

namespace pumice {

/// Gives a model its parameters, buffers and constants.
class WeightReader {
public:
  WeightReader(Package &package, GraphReader &reader, Model &model)
      : package_(package), reader_(reader), model_(model) {}

  /// Returns the value that stands for it, which is an earlier one if the two are one tensor.
  ValueRef declare(const std::string &path, ValueRef value, bool isLearned);
  /// Null if there is none at that path.
  ModelWeight *find(const std::string &path);
  /// Makes a weight of each tensor that a node takes out of a subclass, as torchao's are.
  void unwrapSubclasses();
  /// Drops the weights that nothing uses, and reads the others. The model must be functional.
  void load();

private:
  /// A tensor subclass, or a tensor within one.
  struct Wrapped {
    std::shared_ptr<SavedObject> file;
    const Pickled *tensor;
    std::string path;
    bool isLearned;
  };

  /// Returns whether it has elements, and so became a weight.
  bool declareWrapped(const Wrapped &wrapped, ValueRef value);
  void addWeight(const std::string &path, ValueRef value, Payload payload, bool isLearned);
  void refuseIfShared(const ModelWeight &written, const ModelWeight &other);

  Package &package_;
  GraphReader &reader_;
  Model &model_;
  std::map<std::string, size_t> positionsByPath_;
  std::map<Payload::Identity, size_t> positionsByIdentity_;
  std::map<ValueRef, Payload> payloads_;
  std::map<ValueRef, Wrapped> subclasses_;
};

} // namespace pumice
