#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace maskwright {

struct ConvertOptions {
  std::filesystem::path images;
  std::filesystem::path annotations;  // Labels in any format.
  std::filesystem::path output;       // A folder, made if absent.
  std::string tag;                    // Starts each shard's name; empty takes the labels' stem.
  int shards = 0;                     // 0 makes one for each 512 images. TAO's default is 256.
};

/// Writes a data set as TFRecord shards with TAO's keys, on all cores. Image i goes to shard
/// i mod N. Returns the shards, which are named `TAG-00000-of-00256.tfrecord`.
std::vector<std::filesystem::path> convert_to_shards(const ConvertOptions& options);

}  // namespace maskwright
