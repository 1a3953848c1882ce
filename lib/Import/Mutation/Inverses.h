// Carries a write to a view back to the tensor that it views.
#pragma once

#include "Mutation/NodeWriter.h"
#include "Mutation/Schemas.h"

namespace pumice {

/// One result of a node that takes a view.
struct View {
  std::shared_ptr<const ModelNode> node;
  size_t position = 0;
  ViewOf of;
};

/// Takes the view again, of `base`. Returns all results of the node.
std::vector<ValueRef> retakeView(NodeWriter &out, const View &view, ValueRef base);

/// For one side of a conditional view: the elements of `other` at the sizes where the two share
/// memory, and `own` at the rest.
ValueRef followIfShared(NodeWriter &out, const View &view, ValueRef own, ValueRef other);

/// `base` with `written` in place of the view, whose kind has an inverse.
ValueRef undoView(NodeWriter &out, const View &view, ValueRef base, ValueRef written);

/// The same for a chain of views that only move elements, listed from `base` outwards. It follows
/// the positions of the base's elements through the chain, and scatters to them.
ValueRef undoViews(NodeWriter &out, std::span<const View> chain, ValueRef base, ValueRef written);

} // namespace pumice
