#pragma once

#include <filesystem>

#include <maskwright/data/dataset.h>
#include <maskwright/data/faults.h>

namespace maskwright {

/// Indexes TFRecord shards on all cores and checks each record's CRC. The pixels stay in the
/// shards. `pattern` is a file, a glob, or a folder of shards. Records are taken from each shard in
/// turn, which restores the order of the COCO file. As after `read_coco`, the objects are finished
/// and `check_images` is still to do.
[[nodiscard]] Dataset read_shards(const std::filesystem::path& pattern, Faults& faults);

}  // namespace maskwright
