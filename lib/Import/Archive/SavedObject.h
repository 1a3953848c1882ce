// What `torch.save` wrote, read as plain data.
#pragma once

#include "Archive/Pickle.h"
#include "Archive/Zip.h"

namespace pumice {

/// A tensor that has memory of its own, in elements.
struct PickledTensor {
  SharedBytes storage;
  int64_t offset = 0;
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;
};

class SavedObject {
public:
  explicit SavedObject(SharedBytes file);
  SavedObject(const SavedObject &) = delete;
  SavedObject &operator=(const SavedObject &) = delete;

  const Pickled &root() const { return *root_; }
  /// In the order in which they were saved, each as often as it occurs.
  std::vector<const Pickled *> tensors() const;
  /// Nothing for a subclass that only wraps other tensors.
  std::optional<PickledTensor> elementsOf(const Pickled &tensor);
  /// A tensor that such a subclass wraps.
  static const Pickled &attributeOf(const Pickled &tensor, const std::string &name);

private:
  Zip zip_;
  std::string folder_;
  std::deque<Pickled> objects_;
  const Pickled *root_ = nullptr;
};

} // namespace pumice
