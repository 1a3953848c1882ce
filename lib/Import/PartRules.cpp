#include "PartRules.h"

#include "Mutation/Schemas.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>

namespace pumice {

static llvm::StringMap<PartRule> readPartRules() {
  using enum PartRule;
  llvm::StringMap<PartRule> rules;
  auto give = [&](PartRule rule, llvm::StringRef names) {
    for (llvm::StringRef name : llvm::split(names, ' '))
      rules[name] = rule;
  };
  give(Moves,
       "_add_batch_dim _assert_tensor_metadata _remove_batch_dim _unsafe_view alias "
       "as_strided as_strided_scatter atleast_1d atleast_2d atleast_3d broadcast_tensors "
       "broadcast_to cat chunk clone concat concatenate contiguous copy detach diag "
       "diag_embed diagonal diagonal_scatter dstack embedding empty empty_like "
       "empty_permuted empty_strided expand expand_as fft_fftshift fft_ifftshift flatten "
       "flip gather hstack index index_copy index_select lift_fresh masked_scatter "
       "masked_select meshgrid moveaxis movedim mT narrow new_empty new_zeros numpy_T "
       "permute ravel repeat repeat_interleave reshape reshape_as resolve_conj resolve_neg "
       "roll rot90 select select_scatter slice slice_scatter split split_with_sizes squeeze "
       "stack swapaxes swapdims sym_numel sym_size t take take_along_dim tensor_split tile "
       "transpose tril triu unbind unflatten unfold unsqueeze view view_as vstack zero zeros "
       "zeros_like");
  give(Linear, "_neg_view cumsum diff fill full full_like index_add index_fill index_put "
               "masked_fill mean neg new_full pad scalar_tensor scatter scatter_add sum trace");
  give(Conjugates, "adjoint matrix_H mH");
  give(Product, "addmm baddbmm bmm conv1d conv2d conv3d conv_transpose1d conv_transpose2d "
                "convolution dot einsum inner kron linear matmul mm mv outer tensordot vdot");
  give(MakesReals, "eye new_ones ones ones_like");
  give(OfMagnitudes, "linalg_vector_norm norm");
  return rules;
}

PartRule partRuleOf(std::string_view op) {
  static const llvm::StringMap<PartRule> rules = readPartRules();
  if (op.starts_with("aten.view.dtype") || op.starts_with("aten.view_copy.dtype") ||
      op.ends_with("reduce"))
    return PartRule::None;
  llvm::StringRef name = atenName(op);
  name.consume_back("_copy");
  return rules.contains(atenName(op))            ? rules.lookup(atenName(op))
         : rules.lookup(name) == PartRule::Moves ? PartRule::Moves
                                                 : PartRule::None;
}

bool holdsData(std::string_view argument) {
  return argument != "index" && argument != "indices" && argument != "mask" &&
         argument != "repeats" && argument != "tensor_indices_or_sections" && argument != "start";
}

} // namespace pumice
