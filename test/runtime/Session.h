#pragma once

#include "Notebook.h"
#include "Ration.h"

namespace pumice::test {

/// Between them, these use every kind of call.
enum class Stage : uint8_t { Noting, Pondering, KeepingResults, Updating };
inline constexpr std::array kStages = {Stage::Noting, Stage::Pondering, Stage::KeepingResults,
                                       Stage::Updating};

/// Uses a new instance of a notebook, and checks each result. The ration counts only within the
/// stage's own calls. When memory runs out, the session carries on as the manual says to, with no
/// further limit. Any other failure is thrown.
void playSession(const Notebook &notebook, const runtime::Program &program, Stage stage,
                 Ration &ration);

} // namespace pumice::test
