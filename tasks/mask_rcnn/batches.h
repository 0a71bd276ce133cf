#pragma once

#include <memory>

#include <maskwright/data/loading/batch_filler.h>

namespace maskwright {

[[nodiscard]] std::unique_ptr<BatchFiller> make_object_filler(const Spec& spec,
                                                              const Dataset& dataset,
                                                              const LoaderOptions& options);

}  // namespace maskwright
