// The files that the running command reads and writes, so that no output replaces an input or
// another output, by whatever path. Claims may come in any order: the later of two that conflict is
// a usage error. Make them before committing any output.
#pragma once

#include <string>

namespace pumice::cli {

void claimInput(const std::string &path);
/// `role` completes "... would replace", as "the report" does. `updated` is an input of which this
/// output may be the next version, as a saved state is.
void claimOutput(const std::string &path, const std::string &role, const std::string &updated = {});

} // namespace pumice::cli
