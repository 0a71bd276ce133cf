#pragma once

#include <filesystem>
#include <set>
#include <string>

#include <maskwright/core/checkpoint.h>

// A key is "left open" unless it is among the spec's `settings_of`.
namespace maskwright {

/// `spec` with the task, architecture, anchors and freezing of the checkpoint that it fine-tunes,
/// wherever it leaves them open. Warns where it changes what the weights compute.
[[nodiscard]] Spec inherit_architecture(Spec spec, const Checkpoint& pretrained);

/// `spec` with what an earlier start of this run chose: `saved`'s value for every `auto`, and for
/// each key among `inherited` that it leaves open.
[[nodiscard]] Spec inherit_choices(Spec spec, const Spec& saved,
                                   const std::set<std::string>& inherited);

/// Refuses, showing the differences, if going on with `spec` would make `saved` another run.
void check_same_run(const Spec& saved, const Spec& spec, const std::filesystem::path& run_dir);

}  // namespace maskwright
