#pragma once

#include <maskwright/eval/report/pages.h>

namespace maskwright::report {

/// Ranks the training labels that the model most disagrees with, and shows their images. `subject`
/// must have a review. ap50: on the validation images, by masks or by boxes.
void add_doubts(Page& page, const Subject& subject, bool by_mask, double ap50);

}  // namespace maskwright::report
